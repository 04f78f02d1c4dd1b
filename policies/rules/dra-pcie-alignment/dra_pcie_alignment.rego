# METADATA
# title: DRA devices share a PCIe root
# description: >-
#   Traffic between devices under different PCIe roots, such as a GPU and its NIC, crosses the CPU. Several
#   drivers' devices may spread over roots if each root has one of every driver.
# custom:
#   at: {cli: off, node: warn, audit: warn}
package topokeeper.rules.dra_pcie_alignment

import data.topokeeper.lib.devices

warn contains msg if {
	devices.several
	count({root | some roots in _roots; some root in roots}) > 1
	not _paired
	places := {sprintf("%s under %s", [devices.name(device), device.pcieRoot]) | some device in devices.allocated}
	msg := sprintf(
		"devices are under different PCIe roots: %s; select devices by resource.kubernetes.io/pcieRoot",
		[concat(", ", places)],
	)
}

_roots[device.driver] contains device.pcieRoot if some device in devices.allocated

_paired if {
	count(_roots) > 1
	count({roots | some roots in _roots}) == 1
}
