# METADATA
# title: Each GPU has an RDMA NIC in its zone
# description: |
#   GPUDirect RDMA loses much of its bandwidth between sockets. A container that has
#   both kinds of device should have a NIC beside each of its GPUs.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.gpu_near_nic

import data.topokeeper.lib.zones

nic_zones contains zone if {
	some device in input.container.devices
	startswith(device.resource, "rdma/")
	some zone in device.zones
}

deny contains msg if {
	some gpu in input.container.devices
	gpu.resource == "nvidia.com/gpu"
	zones.away(gpu.zone, nic_zones)
	msg := sprintf("GPU %s is in %s but its NICs are in %s; request one NIC for each GPU", [gpu.id, gpu.zone, concat(" and ", nic_zones)])
}
