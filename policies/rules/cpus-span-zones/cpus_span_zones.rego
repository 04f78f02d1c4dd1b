# METADATA
# title: Exclusive CPUs are in as few zones as can hold them
# description: |
#   A container's exclusive CPUs are spread over several zones, though fewer zones have enough
#   allocatable CPUs to hold them all. Its threads pay for remote memory and a split cache.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.cpus_span_zones

import data.topokeeper.lib.zones

deny contains msg if {
	input.container.exclusive == true
	count(input.container.cpuZones) > 1

	# A cpuset that is not the kubelet's is cpuset-drift's to report.
	cpus := object.get(input.container, "assignedCPUs", input.container.cpus)
	cpus == input.container.cpus
	largest_first := array.reverse(sort([zone.allocatableCPUs | some zone in input.node.zones]))
	needed := min({(i + 1) | some i, _ in largest_first; sum(array.slice(largest_first, 0, i + 1)) >= count(cpus)})
	count(input.container.cpuZones) > needed
	msg := sprintf(
		"its %d exclusive CPUs span %s, though %s could hold them; %s",
		[count(cpus), concat(" and ", input.container.cpuZones), spelled(needed), zones.remedy(policies(needed))],
	)
}

spelled(needed) := "one zone" if {
	needed == 1
} else := sprintf("%d zones", [needed])

# single-numa-node would reject a container that needs several zones.
policies(needed) := "single-numa-node or restricted" if {
	needed == 1
} else := "restricted"
