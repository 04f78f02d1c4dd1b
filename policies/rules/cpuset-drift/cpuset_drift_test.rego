package topokeeper.rules.cpuset_drift_test

import data.topokeeper.rules.cpuset_drift

messages(at, container) := got if {
	got := cpuset_drift.deny with input as {"at": at, "container": container}
}

test_reports_a_changed_cpuset if {
	messages("audit", {"cpus": [0, 1, 2, 6], "assignedCPUs": [4, 5], "settled": true}) == {"its cpuset is 0-2,6 but the kubelet assigned 4-5; find the NRI plugin or daemon that changes cpusets on this node, and leave them to one manager"}
}

test_reports_it_at_creation if count(messages("node", {"cpus": [1], "assignedCPUs": [4], "settled": false})) == 1

test_an_audit_waits_for_the_cpu_manager if messages("audit", {"cpus": [1], "assignedCPUs": [4], "settled": false}) == set()

test_passes_the_assigned_cpuset if messages("audit", {"cpus": [4], "assignedCPUs": [4], "settled": true}) == set()

test_passes_a_shared_container if messages("audit", {"cpus": [0, 1], "settled": true}) == set()

test_reports_memory_zones_that_were_not_assigned if {
	pinned := {"node-1": {}, "node-2": {}}
	messages("audit", {"memoryZones": ["node-0", "node-1"], "pinnedMemory": pinned}) == {"it may take memory from node-0 and node-1 but the kubelet assigned node-1 and node-2; find the NRI plugin or daemon that changes cpusets on this node, and leave them to one manager"}
	messages("audit", {"memoryZones": ["node-1"], "pinnedMemory": pinned}) == set()
	messages("audit", {"memoryZones": ["node-1"], "pinnedMemory": {}}) == set()
}
