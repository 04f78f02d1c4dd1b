package topokeeper.rules.gpu_near_nic_test

import data.topokeeper.rules.gpu_near_nic

gpu := {"resource": "nvidia.com/gpu", "id": "GPU-0", "zone": "node-0", "zones": ["node-0"]}

nic(zone) := {"resource": "rdma/hca", "id": zone, "zone": zone, "zones": [zone]}

messages(devices) := got if {
	got := gpu_near_nic.deny with input.container.devices as devices
		with input.node.zones as [{"name": "node-0", "cpuCount": 32}, {"name": "node-1", "cpuCount": 32}]
}

test_reports_a_gpu_with_no_nic_beside_it if {
	messages([gpu, nic("node-1")]) == {"GPU GPU-0 is in node-0 but its NICs are in node-1; request one NIC for each GPU"}
}

test_passes_a_pair if messages([gpu, nic("node-0"), nic("node-1")]) == set()

test_passes_a_container_without_nics if messages([gpu]) == set()
