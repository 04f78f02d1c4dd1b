# METADATA
# title: Shared CPUs are left near pinned memory and devices
# description: |
#   A container of the shared pool has its memory or a device in one zone, and other pods have taken all
#   of that zone's CPUs but the reserved ones. It therefore runs in another zone, and its accesses are remote.
#   This befalls a Guaranteed pod with fractional CPUs, whose memory is pinned while its CPUs are not.
# custom:
#   at: {audit: warn}
package topokeeper.rules.shared_cpus_away

import data.topokeeper.lib.zones

deny contains msg if {
	input.container.exclusive == false
	input.container.settled == true
	input.node.cpuManagerPolicy == "static"
	count(anchors) > 0
	homes := {home | some [_, zone] in anchors; some home in zones.homes(zone)}
	count(homes) > 0
	elsewhere := {zone: cpus | some zone, cpus in input.container.cpuCounts; not zone in homes}
	far := sum([cpus | some cpus in elsewhere])
	near := count(input.container.cpus) - far
	near <= sum([(zone.cpuCount - zone.allocatableCPUs) | some home in homes; zone := zones.by_name[home]])
	near < far
	msg := sprintf(
		"it has %s in %s, where other pods hold the CPUs, so the shared CPUs that it runs on are in %s; make it Guaranteed with whole CPUs, so that the kubelet keeps them together",
		[
			concat(" and ", {kind | some [kind, _] in anchors}),
			concat(" and ", {zone | some [_, zone] in anchors}),
			concat(" and ", object.keys(elsewhere)),
		],
	)
}

anchors contains ["pinned memory", zone] if some zone, _ in input.container.pinnedMemory

anchors contains [device.resource, zone] if {
	some device in input.container.devices
	some zone in device.zones
}
