package topokeeper.rules.latency_critical_test

import data.topokeeper.rules.latency_critical

both := ["node-0", "node-1"]

messages(latency, cpu_zones, memory_zones) := got if {
	got := latency_critical.deny with input.pod.labels as {"example.com/latency": latency}
		with input.container as {"cpuZones": cpu_zones, "memoryZones": memory_zones}
}

test_denies_cpus_in_two_zones if {
	messages("critical", both, both) == {"its CPUs span node-0 and node-1; request whole CPUs that fit one zone, with limits equal to requests"}
}

test_denies_memory_that_can_roam if {
	messages("critical", ["node-1"], both) == {"its memory is not pinned to node-1; run it on a node whose memoryManagerPolicy is Static"}
}

test_passes_one_zone if messages("critical", ["node-1"], ["node-1"]) == set()

test_passes_other_pods if messages("relaxed", both, both) == set()
