# METADATA
# title: Devices are near the exclusive CPUs
# description: |
#   A device from a device plugin is in another zone than the container's exclusive CPUs, so its
#   traffic crosses the link between sockets. A zone without CPUs, such as a GPU's own, counts as
#   part of the nearest zone that has some. DRA devices are left to `dra-numa-alignment`.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.device_away_from_cpus

import data.topokeeper.lib.zones

deny contains msg if {
	input.container.exclusive == true
	some device in input.container.devices
	not device.zone in input.container.cpuZones
	device.resource
	count(device.zones) > 0
	every zone in device.zones {
		zones.away(zone, input.container.cpuZones)
	}
	msg := sprintf(
		"its %s %q is in %s but its exclusive CPUs are in %s; %s",
		[device.resource, device.id, concat(" and ", device.zones), concat(" and ", input.container.cpuZones), zones.remedy("single-numa-node or restricted")],
	)
}
