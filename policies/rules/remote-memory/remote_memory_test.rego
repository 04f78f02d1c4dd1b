package topokeeper.rules.remote_memory_test

import data.topokeeper.rules.remote_memory

node := {"cpuManagerPolicy": "static", "zones": [
	{"name": "node-0", "cpuCount": 4, "distances": {"node-0": 10, "node-1": 21, "node-2": 30}},
	{"name": "node-1", "cpuCount": 4, "distances": {"node-0": 21, "node-1": 10, "node-2": 14}},
	{"name": "node-2", "cpuCount": 0, "distances": {"node-0": 30, "node-1": 14, "node-2": 10}},
]}

stranded := {
	"exclusive": true,
	"cpuZones": ["node-1"],
	"locality": {"memory": {"node-0": 0.9, "node-1": 0.1, "node-2": 0}, "memoryBytes": 1e9, "remoteSeconds": 60},
}

messages(change) := got if {
	got := remote_memory.deny with input as {"node": node, "container": object.union(stranded, change)}
}

test_names_both_zones if {
	messages({}) == {"it runs in node-1 but most of its memory is elsewhere, chiefly in node-0; set the kubelet's memoryManagerPolicy to Static and recreate the pod, or have the program allocate where it runs"}
}

test_near_misses_pass[name] if {
	some name, change in {
		"not for long": {"locality": {"remoteSeconds": 59}},
		"too little memory to matter": {"locality": {"memoryBytes": 1e6}},
		"only half": {"locality": {"memory": {"node-0": 0.5, "node-1": 0.5}}},
		"in its own memory expander": {"locality": {"memory": {"node-0": 0, "node-2": 0.9}}},
		"free to run in both zones": {"cpuZones": ["node-0", "node-1"]},
		"in the shared pool": {"exclusive": false},
	}
	messages(change) == set()
}

test_counts_a_container_pinned_by_other_means if {
	count(remote_memory.deny) == 1 with input as {
		"node": object.union(node, {"cpuManagerPolicy": "none"}),
		"container": object.union(stranded, {"exclusive": false}),
	}
}

test_is_silent_when_nothing_was_measured if {
	remote_memory.deny == set() with input as {"node": node, "container": object.remove(stranded, ["locality"])}
}
