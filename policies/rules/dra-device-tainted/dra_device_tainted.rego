# METADATA
# title: No allocated device is tainted
# description: >-
#   A NoSchedule taint that came after allocation leaves the pod running on a device that is being drained or has
#   failed.
# custom:
#   at: {cli: warn, node: warn, audit: warn}
package topokeeper.rules.dra_device_tainted

import data.topokeeper.lib.devices

warn contains msg if {
	some device in devices.allocated
	some taint in device.taints
	taint.effect == "NoSchedule"
	count(devices.matching(device, taint)) == 0
	msg := sprintf(
		"device %s has the NoSchedule taint %q, which its allocation does not tolerate; recreate the pod and its claim to get another device",
		[devices.name(device), taint.key],
	)
}
