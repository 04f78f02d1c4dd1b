# METADATA
# title: An admitted pod is pinned to its domain
# description: >-
#   Kueue puts the hostname, or else every level of the Topology, in the nodeSelector of a pod that it places.
#   Without them the pod could have landed anywhere.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.tas_not_pinned

import data.topokeeper.lib.tas

warn contains msg if {
	input.pod.tas
	selector := input.pod.nodeSelector
	not selector["kubernetes.io/hostname"]
	tas.admitted(input.pod) # tas-request-ignored reports the others.
	tas.explicit(input.pod)
	msg := sprintf(
		"the pod's nodeSelector has neither kubernetes.io/hostname nor %s, so Kueue did not place it; %s",
		[_lacking(selector), "use a flavor with a topologyName, and leave the topology gate for Kueue to remove"],
	)
}

_lacking(selector) := concat(", ", missing) if {
	missing := {request.level | some request in tas.levels(input.pod); not selector[request.level]}
	count(missing) > 0
} else := "any level" if {
	count(selector) == 0
}
