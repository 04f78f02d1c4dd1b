# METADATA
# title: Kueue acts on the topology request
# description: >-
#   While its gate TopologyAwareScheduling is off, Kueue neither checks nor honors a topology request.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.tas_disabled

import data.topokeeper.lib.tas

warn contains msg if {
	input.gates.TopologyAwareScheduling == false
	some pods in input.podSets
	keys := sort(object.keys(pods.annotations) & tas.known)
	msg := sprintf(
		"%s: the topology request is ignored, as Kueue's gate TopologyAwareScheduling is off; enable the gate or remove the request",
		[tas.field(pods, keys[0])],
	)
}
