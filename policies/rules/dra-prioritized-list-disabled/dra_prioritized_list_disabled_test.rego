package topokeeper.rules.dra_prioritized_list_disabled_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_prioritized_list_disabled

test_gate_off if {
	got := dra_prioritized_list_disabled.deny with input as fixtures.create(fixtures.claim([fixtures.first_available(fixtures.tolerant)]), "1.34", ["DRAPrioritizedList"])
	got == {`spec.devices.requests[0].firstAvailable: refused, as DRAPrioritizedList is off; enable the gate or use exactly`}
}

test_passes[name] if {
	some name, given in {
		"exactly is left": fixtures.create(fixtures.claim([object.union(fixtures.exactly({}), fixtures.first_available(fixtures.tolerant))]), "1.34", ["DRAPrioritizedList"]),
		"in use": fixtures.update(fixtures.claim([fixtures.first_available(fixtures.tolerant)]), fixtures.claim([fixtures.first_available(fixtures.tolerant)]), "1.34", ["DRAPrioritizedList"]),
	}
	dra_prioritized_list_disabled.deny == set() with input as given
}
