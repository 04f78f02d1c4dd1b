# METADATA
# title: Latency-critical pods run in one zone or not at all
# description: |
#   For a radio or packet-processing pod, failing to start is better than running with jitter.
#   The pod opts in with a label, and each of its containers must have CPUs and memory in one zone.
# custom:
#   at: {node: deny, audit: warn}
package topokeeper.rules.latency_critical

critical if input.pod.labels["example.com/latency"] == "critical"

# This reads the cpuset, which is always known, and not `exclusive`, which at creation may not be.
deny contains msg if {
	critical
	count(input.container.cpuZones) > 1
	msg := sprintf("its CPUs span %s; request whole CPUs that fit one zone, with limits equal to requests", [concat(" and ", input.container.cpuZones)])
}

deny contains msg if {
	critical
	count(input.container.cpuZones) == 1
	input.container.memoryZones != input.container.cpuZones
	msg := sprintf("its memory is not pinned to %s; run it on a node whose memoryManagerPolicy is Static", input.container.cpuZones)
}
