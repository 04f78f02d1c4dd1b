package topokeeper.rules.dra_field_dropped_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_field_dropped

_capacity := {"capacity": {"requests": {"memory": "1Gi"}}}

_distinct := object.union(fixtures.claim([]), {"spec": {"devices": {"constraints": [{"distinctAttribute": "a.io/b"}]}}})

test_in_both_forms if {
	claim := fixtures.template([fixtures.exactly(_capacity), fixtures.first_available({"derivedAttributes": [{"name": "a/b"}]})])
	got := dra_field_dropped.warn with input as fixtures.create(claim, "1.37", ["DRAConsumableCapacity", "DRADerivedAttributes"])
	got == {
		`spec.spec.devices.requests[0].exactly.capacity: the API server drops capacity, as DRAConsumableCapacity is off; enable the gate or remove the field`,
		`spec.spec.devices.requests[1].firstAvailable[0].derivedAttributes: the API server drops derivedAttributes, as DRADerivedAttributes is off; enable the gate or remove the field`,
	}
}

test_in_a_constraint[version] if {
	some version, fate in {"1.34": "stores distinctAttribute to no effect", "1.35": "drops distinctAttribute and then refuses the empty constraint"}
	got := dra_field_dropped.warn with input as fixtures.create(_distinct, version, ["DRAConsumableCapacity"])
	got == {sprintf("spec.devices.constraints[0].distinctAttribute: the API server %s, as DRAConsumableCapacity is off; enable the gate or remove the field", [fate])}
}

test_a_dropped_list_is_reported_once if {
	claim := fixtures.claim([object.union(fixtures.exactly({}), fixtures.first_available(_capacity))])
	got := dra_field_dropped.warn with input as fixtures.create(claim, "1.35", ["DRAPrioritizedList", "DRAConsumableCapacity"])
	got == {`spec.devices.requests[0].firstAvailable: the API server drops firstAvailable, as DRAPrioritizedList is off; enable the gate or remove the field`}
}

test_passes[name] if {
	some name, given in {
		"gate on": fixtures.create(fixtures.claim([fixtures.exactly(_capacity)]), "1.36", []),
		"the old object uses the gate": fixtures.update(_distinct, fixtures.claim([fixtures.exactly(_capacity)]), "1.35", ["DRAConsumableCapacity"]),
		"false is the default": fixtures.create(fixtures.claim([fixtures.exactly({"adminAccess": false})]), "1.35", ["DRAAdminAccess"]),
		"tolerations": fixtures.create(fixtures.claim([fixtures.exactly(fixtures.tolerant)]), "1.35", ["DRADeviceTaints"]),
		"denied instead": fixtures.create(fixtures.claim([fixtures.first_available({})]), "1.35", ["DRAPrioritizedList"]),
	}
	dra_field_dropped.warn == set() with input as given
}

test_before_the_field_existed if {
	got := dra_field_dropped.warn with input as fixtures.create(fixtures.claim([fixtures.exactly(_capacity)]), "1.33", ["DRAConsumableCapacity"])
	got == {`spec.devices.requests[0].exactly.capacity: the API server drops or refuses capacity, which came with Kubernetes 1.34; upgrade the cluster and enable DRAConsumableCapacity, or remove the field`}
}
