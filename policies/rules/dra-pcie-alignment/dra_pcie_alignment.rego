# METADATA
# title: DRA devices share a PCIe root
# description: >-
#   Traffic between devices under different PCIe roots, such as a GPU and its NIC, crosses the CPU. Several
#   drivers' devices may spread over roots if each root has one of every driver. A device that lists several
#   roots is near each of them.
# custom:
#   at: {cli: off, node: warn, audit: warn}
package topokeeper.rules.dra_pcie_alignment

import data.topokeeper.lib.devices

warn contains msg if {
	devices.several
	roots := {devices.pcie_roots(device) | some device in devices.allocated}
	count(roots) > 1
	count(intersection(roots)) == 0
	not _paired
	places := {sprintf("%s under %s", [devices.name(device), concat(" and ", devices.pcie_roots(device))]) | some device in devices.allocated}
	msg := sprintf(
		"devices are under different PCIe roots: %s; select devices by resource.kubernetes.io/pcieRoot",
		[concat(", ", places)],
	)
}

_roots[device.driver] contains root if {
	some device in devices.allocated
	some root in devices.pcie_roots(device)
}

_paired if {
	count(_roots) > 1
	shared := intersection({roots | some roots in _roots})
	every roots in {devices.pcie_roots(device) | some device in devices.allocated} {
		count(roots & shared) > 0
	}
}
