# METADATA
# title: DRA devices are in the zone of their CPUs and of each other
# description: >-
#   The kubelet does not align DRA devices with pinned CPUs. Where CPUs are not pinned, and in the CLI, the
#   devices should share a zone. A device in a zone without CPUs counts as being in the nearest zones that have
#   them.
# custom:
#   at: {cli: off, node: warn, audit: warn}
package topokeeper.rules.dra_numa_alignment

import data.topokeeper.lib.devices
import data.topokeeper.lib.zones

warn contains msg if {
	some device in devices.allocated
	_pinned
	count(_home(device) & {zone | some zone in input.container.cpuZones}) == 0
	msg := sprintf(
		"device %s is in %s but the container's CPUs are in %s; select devices by their NUMA attribute, or request the CPUs through DRA too",
		[devices.name(device), device.zone, concat(", ", input.container.cpuZones)],
	)
}

warn contains msg if {
	devices.several
	not _pinned
	homes := {_home(device) | some device in devices.allocated}
	count(homes) > 1
	count(intersection(homes)) == 0
	places := {sprintf("%s in %s", [devices.name(device), device.zone]) | some device in devices.allocated}
	msg := sprintf("devices are in different zones: %s; select devices by their NUMA attribute", [concat(", ", places)])
}

_pinned if input.container.exclusive

# At creation the kubelet's word may be missing, but the cpuset already shows it.
_pinned if {
	not "exclusive" in object.keys(input.container)
	input.pod.qos == "Guaranteed"
	count(input.container.cpuZones) < count([zone | some zone in input.node.zones; zone.cpuCount > 0])
}

_home(device) := {home | some name in object.get(device, "zones", [device.zone]); some home in _homes(name)} if device.zone

# The CLI knows no machine.
_homes(name) := homes if {
	homes := zones.homes(name)
} else := {name}
