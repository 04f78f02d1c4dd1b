package topokeeper.rules.reserved_zone_test

import data.topokeeper.rules.reserved_zone

messages(namespace, zone, exclusive) := got if {
	got := reserved_zone.deny with input as {
		"node": {"labels": {"reserved.example.com/node-1": "ran"}},
		"pod": {"namespace": namespace},
		"container": {"cpuZones": [zone], "exclusive": exclusive},
	}
}

test_denies_another_namespace if {
	messages("batch", "node-1", true) == {"its CPUs are in node-1, which is reserved for the namespace ran; run it on another node"}
}

test_passes_the_owner if messages("ran", "node-1", true) == set()

test_passes_another_zone if messages("batch", "node-0", true) == set()

test_passes_the_shared_pool if messages("batch", "node-1", false) == set()
