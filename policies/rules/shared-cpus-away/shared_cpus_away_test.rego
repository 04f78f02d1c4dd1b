package topokeeper.rules.shared_cpus_away_test

import data.topokeeper.lib.zones_test.machine
import data.topokeeper.rules.shared_cpus_away

# Of node-0, only the reserved CPU is still in the pool.
stranded := {
	"exclusive": false,
	"settled": true,
	"cpus": [0, 4, 5, 6, 7],
	"cpuCounts": {"node-0": 1, "node-1": 4},
	"pinnedMemory": {"node-0": {"memory": "200Mi"}},
	"devices": [{"resource": "example.com/gpu", "id": "0", "zones": ["node-0"]}],
}

messages(change) := got if {
	container := object.union(object.remove(stranded, object.keys(change)), change)
	got := shared_cpus_away.deny with input as {"node": object.union(machine, {"cpuManagerPolicy": "static"}), "container": container}
}

test_names_the_cause if {
	messages({}) == {"it has example.com/gpu and pinned memory in node-0, where other pods hold the CPUs, so the shared CPUs that it runs on are in node-1; make it Guaranteed with whole CPUs, so that the kubelet keeps them together"}
}

test_either_anchor_is_enough if {
	count(messages({"devices": []})) == 1
	count(messages({"pinnedMemory": {}})) == 1
}

test_near_misses_pass[name] if {
	some name, change in {
		"a CPU is left in its zone": {"cpus": [0, 1, 4, 5, 6, 7], "cpuCounts": {"node-0": 2, "node-1": 4}},
		"only the reserved CPU is left anywhere": {"cpus": [0], "cpuCounts": {"node-0": 1}},
		"nothing ties it to a zone": {"pinnedMemory": {}, "devices": [{"resource": "devices.kubevirt.io/kvm", "id": "0"}]},
		"its GPU's own zone is near the pool": {"pinnedMemory": {}, "devices": [{"resource": "example.com/gpu", "id": "0", "zones": ["node-2"]}]},
		"the pool is still changing": {"settled": false},
		"its CPUs are exclusive": {"exclusive": true},
	}
	messages(change) == set()
}
