# METADATA
# title: A flavor's Topology exists
# description: >-
#   A ClusterQueue is inactive while one of its ResourceFlavors names a Topology that does not exist. In check,
#   the rule is silent unless the inputs include a Topology.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.tas_unknown_topology

warn contains msg if {
	known := input.context.topologyNames
	name := input.object.spec.topologyName
	not name in known
	msg := sprintf("spec.topologyName: no known Topology is named %.64q, so queues with this flavor admit nothing; create it%s", [name, _others(known)])
}

_others(known) := concat("", [", or use one of ", concat(", ", known)]) if {
	count(known) > 0
} else := ""
