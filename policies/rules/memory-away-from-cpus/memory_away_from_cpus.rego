# METADATA
# title: Memory is near the exclusive CPUs
# description: |
#   A container with exclusive CPUs may take memory only from other zones, or the memory manager has
#   pinned a part of its memory to another zone. A zone without CPUs counts as part of the nearest zone
#   that has some. A container whose memory is not pinned is left to `remote-memory`.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.memory_away_from_cpus

import data.topokeeper.lib.zones

deny contains msg if {
	input.container.exclusive == true
	input.container.memoryZones != input.container.cpuZones
	remote
	msg := sprintf(
		"its memory is pinned to %s but its exclusive CPUs are in %s; %s",
		[concat(" and ", input.container.memoryZones), concat(" and ", input.container.cpuZones), zones.remedy("single-numa-node or restricted")],
	)
}

remote if {
	count(input.container.memoryZones) > 0
	every zone in input.container.memoryZones {
		zones.away(zone, input.container.cpuZones)
	}
}

remote if {
	some zone, _ in input.container.pinnedMemory
	zone in input.container.memoryZones
	zones.away(zone, input.container.cpuZones)
}
