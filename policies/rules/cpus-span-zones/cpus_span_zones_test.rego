package topokeeper.rules.cpus_span_zones_test

import data.topokeeper.lib.zones_test.machine
import data.topokeeper.rules.cpus_span_zones

spread := {"exclusive": true, "cpus": [3, 4], "assignedCPUs": [3, 4], "cpuZones": ["node-0", "node-1"]}

messages(change) := got if {
	got := cpus_span_zones.deny with input as {"node": machine, "container": object.union(spread, change)}
}

test_reports_cpus_that_one_zone_could_hold if {
	messages({}) == {"its 2 exclusive CPUs span node-0 and node-1, though one zone could hold them; set the kubelet's topologyManagerPolicy to single-numa-node or restricted, and recreate the pod"}
	count(messages({"cpus": [2, 3, 4, 5], "assignedCPUs": [2, 3, 4, 5]})) == 1
}

test_passes_a_container_too_large_for_any_zone if {
	messages({"cpus": [3, 4, 5, 6, 7], "assignedCPUs": [3, 4, 5, 6, 7]}) == set()
}

test_passes_one_zone if messages({"cpuZones": ["node-1"]}) == set()

test_passes_a_shared_container if messages({"exclusive": false}) == set()

test_leaves_a_changed_cpuset_to_cpuset_drift if messages({"assignedCPUs": [4, 5]}) == set()

test_passes_when_exclusive_is_unknown if {
	cpus_span_zones.deny == set() with input as {"node": machine, "container": object.remove(spread, ["exclusive"])}
}

test_reports_ten_cpus_over_three_zones_of_eight if {
	node := {"zones": [{"allocatableCPUs": 8}, {"allocatableCPUs": 8}, {"allocatableCPUs": 8}]}
	ten := {"exclusive": true, "cpus": numbers.range(7, 16), "cpuZones": ["node-0", "node-1", "node-2"]}
	got := cpus_span_zones.deny with input as {"node": node, "container": ten}
	got == {"its 10 exclusive CPUs span node-0 and node-1 and node-2, though 2 zones could hold them; set the kubelet's topologyManagerPolicy to restricted, and recreate the pod"}
}
