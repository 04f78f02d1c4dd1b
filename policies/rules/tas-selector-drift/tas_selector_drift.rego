# METADATA
# title: The node is still in the pod's domain
# description: >-
#   A node that was relabelled no longer matches the nodeSelector that placed a topology-aware pod on it.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.tas_selector_drift

warn contains msg if {
	input.pod.tas
	count(input.node.labels) > 0
	some key, value in input.pod.nodeSelector
	not input.node.labels[key] == value
	msg := sprintf("the pod selects %s=%s but this node has %s; restore the label or recreate the workload", [key, value, _actual(key)])
}

_actual(key) := sprintf("%s=%s", [key, input.node.labels[key]]) if {
	input.node.labels[key]
} else := "no such label"
