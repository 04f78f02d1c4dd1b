package topokeeper.rules.dra_request_form_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_request_form

test_both if {
	got := dra_request_form.deny with input as fixtures.create(fixtures.claim([object.union(fixtures.exactly({}), fixtures.first_available(fixtures.tolerant))]), "1.34", [])
	got == {`spec.devices.requests[0]: has both exactly and firstAvailable; keep one`}
}

test_neither if {
	got := dra_request_form.deny with input as fixtures.create(fixtures.claim([{"name": "gpu", "exactly": null, "firstAvailable": []}]), "1.34", [])
	got == {`spec.devices.requests[0]: has neither exactly nor firstAvailable; set one`}
}

test_dropped if {
	got := dra_request_form.deny with input as fixtures.create(fixtures.claim([fixtures.first_available(fixtures.tolerant)]), "1.34", ["DRAPrioritizedList"])
	got == {`spec.devices.requests[0]: has no form left once firstAvailable is dropped; use exactly`}
}

test_old_form_in_v1 if {
	got := dra_request_form.deny with input as fixtures.create(_flat, "1.34", [])
	got == {`spec.devices.requests[0]: has deviceClassName at its top, as in v1beta1; move it and its neighbors under exactly`}
}

test_passes[name] if {
	some name, given in {
		"one is dropped": fixtures.create(fixtures.claim([object.union(fixtures.exactly({}), fixtures.first_available(fixtures.tolerant))]), "1.34", ["DRAPrioritizedList"]),
		"v1beta1": fixtures.create(object.union(_flat, {"apiVersion": "resource.k8s.io/v1beta1"}), "1.34", []),
		"another group's kind": fixtures.create(object.union(_flat, {"apiVersion": "example.com/v1"}), "1.34", []),
	}
	dra_request_form.deny == set() with input as given
}

_flat := fixtures.claim([{"name": "gpu", "deviceClassName": "gpu"}])
