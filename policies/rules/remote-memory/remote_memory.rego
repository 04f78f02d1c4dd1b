# METADATA
# title: A pinned container's memory is near its CPUs
# description: |
#   For a minute or more, most of a pinned container's memory has been in zones where it cannot run,
#   so most of its cache misses are likely to cross the interconnect. A container with under 16 MiB
#   is not reported, nor is memory in a zone without CPUs that is nearest to the container's own.
# custom:
#   at: {audit: warn}
package topokeeper.rules.remote_memory

import data.topokeeper.lib.zones

deny contains msg if {
	not in_shared_pool
	locality := input.container.locality
	locality.remoteSeconds >= 60
	locality.memoryBytes >= 16777216 # 16 MiB
	remote := {zone: share |
		some zone, share in locality.memory
		zones.away(zone, input.container.cpuZones)
	}
	shares := [share | some share in remote]
	sum(shares) > 0.5

	# No figure is given, so that the message stays the same from one audit to the next.
	msg := sprintf(
		"it runs in %s but most of its memory is elsewhere, chiefly in %s; %s",
		[concat(" and ", input.container.cpuZones), min({zone | some zone, share in remote; share == max(shares)}), remedy],
	)
}

remedy := "have the program allocate where it runs, or recreate the pod" if {
	input.node.memoryManagerPolicy == "Static"
} else := "set the kubelet's topologyManagerPolicy to single-numa-node and its memoryManagerPolicy to Static, and recreate the pod, or have the program allocate where it runs" if {
	# With no policy, the memory manager pins memory without regard to the CPUs.
	input.node.topologyManagerPolicy == "none"
} else := "set the kubelet's memoryManagerPolicy to Static and recreate the pod, or have the program allocate where it runs"

# The pool can shrink to one zone for a while without anything in it being pinned.
in_shared_pool if {
	input.node.cpuManagerPolicy == "static"
	input.container.exclusive == false
}
