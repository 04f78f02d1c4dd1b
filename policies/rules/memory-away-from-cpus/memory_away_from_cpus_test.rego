package topokeeper.rules.memory_away_from_cpus_test

import data.topokeeper.lib.zones_test.machine
import data.topokeeper.rules.memory_away_from_cpus

messages(change) := got if {
	container := object.union({"exclusive": true, "cpuZones": ["node-1"], "memoryZones": ["node-0"]}, change)
	got := memory_away_from_cpus.deny with input as {"node": machine, "container": container}
}

test_reports_memory_pinned_to_the_other_socket if {
	messages({}) == {"its memory is pinned to node-0 but its exclusive CPUs are in node-1; set the kubelet's topologyManagerPolicy to single-numa-node or restricted, and recreate the pod"}
}

test_passes_local_memory if messages({"memoryZones": ["node-1"]}) == set()

test_passes_memory_that_is_not_pinned if messages({"memoryZones": ["node-0", "node-1", "node-2", "node-3"]}) == set()

test_passes_unknown_memory if messages({"memoryZones": []}) == set()

test_passes_a_shared_container if messages({"exclusive": false}) == set()

test_a_gpu_zone_belongs_to_its_socket if {
	messages({"memoryZones": ["node-2"]}) == set()
	count(messages({"memoryZones": ["node-2"], "cpuZones": ["node-0"]})) == 1
}

test_reports_memory_that_is_pinned_in_part_to_the_other_socket if {
	count(messages({"memoryZones": ["node-0", "node-1"], "pinnedMemory": {"node-0": {}, "node-1": {}}})) == 1
	messages({"memoryZones": ["node-1", "node-2"], "pinnedMemory": {"node-1": {}, "node-2": {}}}) == set()
}
