# METADATA
# title: Memory is near the exclusive CPUs
# description: |
#   A container with exclusive CPUs may take memory only from other zones, so every access is remote.
#   A zone without CPUs counts as part of the nearest zone that has some.
#   A container whose memory is not pinned is not reported.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.memory_away_from_cpus

import data.topokeeper.lib.zones

deny contains msg if {
	input.container.exclusive == true
	input.container.memoryZones != input.container.cpuZones
	count(input.container.memoryZones) > 0
	every zone in input.container.memoryZones {
		zones.away(zone, input.container.cpuZones)
	}
	msg := sprintf(
		"its memory is pinned to %s but its exclusive CPUs are in %s; set the kubelet's topologyManagerPolicy to single-numa-node or restricted, and recreate the pod",
		[concat(" and ", input.container.memoryZones), concat(" and ", input.container.cpuZones)],
	)
}
