# METADATA
# title: Exclusive CPUs stay in one zone
# description: |
#   A container's exclusive CPUs are spread over several zones, though one zone has enough
#   allocatable CPUs to hold them all. Its threads pay for remote memory and a split cache.
#   A container too large for any zone is not reported.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.cpus_span_zones

deny contains msg if {
	input.container.exclusive == true
	count(input.container.cpuZones) > 1

	# A cpuset that is not the kubelet's is cpuset-drift's to report.
	cpus := object.get(input.container, "assignedCPUs", input.container.cpus)
	cpus == input.container.cpus
	some zone in input.node.zones
	zone.allocatableCPUs >= count(cpus)
	msg := sprintf(
		"its %d exclusive CPUs span %s, though one zone could hold them; set the kubelet's topologyManagerPolicy to single-numa-node or restricted, and recreate the pod",
		[count(cpus), concat(" and ", input.container.cpuZones)],
	)
}
