package topokeeper.rules.dra_tolerations_ignored_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_tolerations_ignored

test_stored_by_1_34 if {
	got := dra_tolerations_ignored.warn with input as fixtures.create(fixtures.claim([fixtures.exactly(fixtures.tolerant)]), "1.34", ["DRADeviceTaints"])
	got == {`spec.devices.requests[0].exactly.tolerations: stored to no effect, as DRADeviceTaints is off; enable the gate or remove them`}
}

test_passes[name] if {
	some name, given in {
		"gate on": fixtures.create(fixtures.claim([fixtures.exactly(fixtures.tolerant)]), "1.34", []),
		"dropped by 1.35": fixtures.create(fixtures.claim([fixtures.exactly(fixtures.tolerant)]), "1.35", ["DRADeviceTaints"]),
		"dropped with firstAvailable": fixtures.create(fixtures.claim([object.union(fixtures.exactly({}), fixtures.first_available(fixtures.tolerant))]), "1.34", ["DRADeviceTaints", "DRAPrioritizedList"]),
	}
	dra_tolerations_ignored.warn == set() with input as given
}
