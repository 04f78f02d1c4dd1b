package topokeeper.lib.zones_test

import data.topokeeper.lib.zones

# Two sockets, a GPU zone on the second, and a memory expander as far from both.
machine := {"name": "worker", "zones": [
	{"name": "node-0", "cpuCount": 4, "allocatableCPUs": 3, "distances": {"node-0": 10, "node-1": 21, "node-2": 120, "node-3": 50}},
	{"name": "node-1", "cpuCount": 4, "allocatableCPUs": 4, "distances": {"node-0": 21, "node-1": 10, "node-2": 80, "node-3": 50}},
	{"name": "node-2", "cpuCount": 0, "allocatableCPUs": 0, "distances": {"node-0": 120, "node-1": 80, "node-2": 10, "node-3": 11}},
	{"name": "node-3", "cpuCount": 0, "allocatableCPUs": 0, "distances": {"node-0": 50, "node-1": 50, "node-2": 11, "node-3": 10}},
]}

test_another_socket_is_away if {
	zones.away("node-1", ["node-0"]) with input.node as machine
	not zones.away("node-1", ["node-0", "node-1"]) with input.node as machine
}

test_a_zone_without_cpus_belongs_to_the_nearest_with_some if {
	zones.away("node-2", ["node-0"]) with input.node as machine
	not zones.away("node-2", ["node-1"]) with input.node as machine
}

test_a_zone_as_far_from_both_is_away_from_neither if {
	not zones.away("node-3", ["node-0"]) with input.node as machine
	not zones.away("node-3", ["node-1"]) with input.node as machine
}

test_the_unknown_is_not_away if {
	not zones.away("node-9", ["node-0"]) with input.node as machine
	not zones.away("node-1", []) with input.node as machine
	not zones.away("node-2", ["node-0"]) with input.node.zones as [{"name": "node-2", "cpuCount": 0, "distances": {}}]
}

test_the_remedy_is_not_what_the_node_has_already[name] if {
	some name, [node, start] in {
		"no policy": [{"topologyManagerPolicy": "none"}, "set the kubelet's topologyManagerPolicy to restricted,"],
		"a strict policy": [{"topologyManagerPolicy": "single-numa-node", "topologyManagerScope": "pod"}, "recreate the pod"],
		"a pod that may span zones": [{"topologyManagerPolicy": "restricted", "topologyManagerScope": "pod"}, "set the kubelet's topologyManagerScope"],
		"CPUs from DRA": [{"topologyManagerPolicy": "none", "cpuManagerPolicy": "none"}, "have its ResourceClaim"],
	}
	startswith(zones.remedy("restricted"), start) with input.node as node
}
