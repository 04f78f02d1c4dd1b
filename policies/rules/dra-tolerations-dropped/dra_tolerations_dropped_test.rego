package topokeeper.rules.dra_tolerations_dropped_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_tolerations_dropped

test_both_forms_of_a_template if {
	got := dra_tolerations_dropped.warn with input as fixtures.create(fixtures.template([fixtures.exactly(fixtures.tolerant), fixtures.first_available(fixtures.tolerant)]), "1.35", ["DRADeviceTaints"])
	got == {`spec.spec.devices.requests[0].exactly.tolerations: the API server drops them as DRADeviceTaints is off; enable the gate or remove them`, `spec.spec.devices.requests[1].firstAvailable[0].tolerations: the API server drops them as DRADeviceTaints is off; enable the gate or remove them`}
}

test_an_empty_list_is_not_use if {
	got := dra_tolerations_dropped.warn with input as fixtures.update(fixtures.claim([fixtures.exactly({"tolerations": []})]), fixtures.claim([fixtures.exactly(fixtures.tolerant)]), "1.35", ["DRADeviceTaints"])
	got == {`spec.devices.requests[0].exactly.tolerations: the API server drops them as DRADeviceTaints is off; enable the gate or remove them`}
}

test_v1beta1 if {
	got := dra_tolerations_dropped.warn with input as fixtures.create(object.union(fixtures.claim([fixtures.tolerant]), {"apiVersion": "resource.k8s.io/v1beta1"}), "1.35", ["DRADeviceTaints"])
	got == {`spec.devices.requests[0].tolerations: the API server drops them as DRADeviceTaints is off; enable the gate or remove them`}
}

test_with_first_available if {
	got := dra_tolerations_dropped.warn with input as fixtures.create(fixtures.claim([object.union(fixtures.exactly({}), fixtures.first_available(fixtures.tolerant))]), "1.34", ["DRAPrioritizedList"])
	got == {`spec.devices.requests[0].firstAvailable[0].tolerations: the API server drops them with firstAvailable, as DRAPrioritizedList is off; enable the gate or move them to exactly`}
}

test_passes[name] if {
	some name, given in {
		"gate on": fixtures.create(fixtures.claim([fixtures.exactly(fixtures.tolerant)]), "1.35", []),
		"1.34 stores them": fixtures.create(fixtures.claim([fixtures.exactly(fixtures.tolerant)]), "1.34", ["DRADeviceTaints"]),
		"in use in another form": fixtures.update(fixtures.claim([fixtures.first_available(fixtures.tolerant)]), fixtures.claim([fixtures.exactly(fixtures.tolerant)]), "1.35", ["DRADeviceTaints"]),
	}
	dra_tolerations_dropped.warn == set() with input as given
}
