package topokeeper.rules.dra_numa_alignment_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_numa_alignment

test_away_from_pinned_cpus if {
	got := dra_numa_alignment.warn with input as _on({"exclusive": true}, [["node-1"]])
	got == {`device gpu/n1/0 is in node-1 but the container's CPUs are in node-0; select devices by their NUMA attribute, or request the CPUs through DRA too`}
}

test_before_the_kubelet_is_read if {
	got := dra_numa_alignment.warn with input as _on({}, [["node-1"]])
	got == {`device gpu/n1/0 is in node-1 but the container's CPUs are in node-0; select devices by their NUMA attribute, or request the CPUs through DRA too`}
}

test_apart_in_a_claim if {
	got := dra_numa_alignment.warn with input as {"context": {"devices": _devices([["node-0"], ["node-1"]])}}
	got == {`devices are in different zones: gpu/n1/0 in node-0, gpu/n1/1 in node-1; select devices by their NUMA attribute`}
}

test_passes[name] if {
	some name, given in {
		"not pinned": _on({"exclusive": false}, [["node-1"]]),
		"CPUs in both zones": _on({"exclusive": true, "cpuZones": ["node-0", "node-1"]}, [["node-0"], ["node-1"]]),
		"equally near": _on({"exclusive": true}, [["node-1", "node-0"]]),
		"a GPU's own zone": _on({"exclusive": true}, [["node-2"]]),
		"zone unknown": _on({"exclusive": true}, [[]]),
	}
	dra_numa_alignment.warn == set() with input as given
}

_devices(places) := [fixtures.device("gpu", sprintf("%d", [i]), {key: value | some key, value in {"zone": concat("", array.slice(zones, 0, 1)), "zones": zones}; count(zones) > 0}) |
	some i, zones in places
]

_on(container, places) := {
	"node": {"zones": [
		{"name": "node-0", "cpuCount": 4},
		{"name": "node-1", "cpuCount": 4},
		{"name": "node-2", "cpuCount": 0, "distances": {"node-0": 40, "node-1": 80, "node-2": 10}},
	]},
	"pod": {"qos": "Guaranteed"},
	"container": object.union({"cpuZones": ["node-0"], "devices": _devices(places)}, container),
}
