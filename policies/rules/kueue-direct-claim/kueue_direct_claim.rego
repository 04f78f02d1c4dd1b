# METADATA
# title: A queued pod gets its devices from a template
# description: >-
#   Kueue counts DRA devices only from ResourceClaimTemplates. It marks a workload inadmissible if a pod names a
#   ResourceClaim directly. Before 0.18 it ignores claims by default.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.kueue_direct_claim

import data.topokeeper.lib.tas

warn contains msg if {
	some pods in input.podSets
	some claim in pods.claims
	tas.queued(pods)
	true in {input.gates.KueueDRAIntegration, input.gates.KueueDRARejectWorkloadsWhenDRADisabled}
	msg := sprintf(
		"%s: Kueue does not admit a pod that names a ResourceClaim directly, as this one names %.64q; use resourceClaimTemplateName",
		[tas.within(pods.path, "spec.resourceClaims"), claim],
	)
}
