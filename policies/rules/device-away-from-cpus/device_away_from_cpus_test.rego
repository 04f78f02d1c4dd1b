package topokeeper.rules.device_away_from_cpus_test

import data.topokeeper.lib.zones_test.machine
import data.topokeeper.rules.device_away_from_cpus

gpu(zones) := {"resource": "nvidia.com/gpu", "id": "GPU-1", "zone": zones[0], "zones": zones}

messages(change) := got if {
	container := object.union({"exclusive": true, "cpuZones": ["node-1"]}, change)
	got := device_away_from_cpus.deny with input as {"node": machine, "container": container}
}

test_reports_a_device_on_the_other_socket if {
	messages({"devices": [gpu(["node-0"]), gpu(["node-1"])]}) == {`its nvidia.com/gpu "GPU-1" is in node-0 but its exclusive CPUs are in node-1; set the kubelet's topologyManagerPolicy to single-numa-node or restricted, and recreate the pod`}
}

test_passes_a_device_on_both_sockets if messages({"devices": [gpu(["node-0", "node-1"])]}) == set()

test_a_gpu_zone_belongs_to_its_socket if {
	messages({"devices": [gpu(["node-2"])]}) == set()
	count(messages({"devices": [gpu(["node-2"])], "cpuZones": ["node-0"]})) == 1
}

test_passes_what_is_unknown if {
	messages({}) == set()
	messages({"devices": [{"resource": "nvidia.com/gpu", "id": "GPU-1"}]}) == set()
}

test_passes_a_shared_container if messages({"devices": [gpu(["node-0"])], "exclusive": false}) == set()

test_leaves_dra_devices_alone if messages({"devices": [object.remove(gpu(["node-0"]), ["resource"])]}) == set()
