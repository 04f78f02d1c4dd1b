# METADATA
# title: A cpuset is what the kubelet assigned
# description: |
#   A container's cpuset differs from the exclusive CPUs or the memory zones that the kubelet gave it,
#   so the published zones no longer say where it runs. Another NRI plugin or a tuning daemon is the
#   usual cause. An audit first gives the CPU manager time to reconcile.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.cpuset_drift

import data.topokeeper.lib.cpus

deny contains msg if {
	input.container.assignedCPUs != input.container.cpus
	due
	msg := sprintf(
		"its cpuset is %s but the kubelet assigned %s; %s",
		[cpus.list(input.container.cpus), cpus.list(input.container.assignedCPUs), remedy],
	)
}

# The kernel drops a zone that has no memory from the set, so fewer zones are no drift.
deny contains msg if {
	input.at == "audit"
	assigned := input.container.pinnedMemory
	count(assigned) > 0
	count(object.filter(assigned, input.container.memoryZones)) < count(input.container.memoryZones)
	msg := sprintf(
		"it may take memory from %s but the kubelet assigned %s; %s",
		[concat(" and ", input.container.memoryZones), concat(" and ", object.keys(assigned)), remedy],
	)
}

remedy := "find the NRI plugin or daemon that changes cpusets on this node, and leave them to one manager"

# The kubelet puts the assigned CPUs into the request that creates the container.
due if input.at == "node"

due if input.container.settled == true
