package topokeeper.rules.dra_unknown_attribute_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_unknown_attribute

_matching(name, fields) := fixtures.create(object.union(fixtures.claim([fixtures.exactly(fields)]), {"spec": {"devices": {"constraints": [{"matchAttribute": name}]}}}), "1.37", [])

_selecting(expression) := _matching("a.io/b", {"selectors": [{"cel": {"expression": expression}}]})

test_in_a_constraint[name] if {
	some name in ["resource.kubernetes.io/pcieroot", "resource.kubernetes.io/pciRoot", "resource.k8s.io/pcieRoot"]
	got := dra_unknown_attribute.warn with input as _matching(name, {})
	got == {sprintf(`spec.devices.constraints[0].matchAttribute: %q is not a standard attribute, so no device may have it; the closest standard one is resource.kubernetes.io/pcieRoot`, [name])}
}

test_in_a_selector if {
	got := dra_unknown_attribute.warn with input as _selecting(`device.attributes["resource.kubernetes.io"].numanode == 0`)
	got == {`spec.devices.requests[0].exactly.selectors[0].cel.expression: "resource.kubernetes.io/numanode" is not a standard attribute, so no device may have it; the closest standard one is resource.kubernetes.io/numaNode`}
}

test_passes[name] if {
	some name, given in {
		"standard": _matching("resource.kubernetes.io/pcieRoot", {}),
		"a driver's own": _matching("dra.net/numanode", {}),
		"derived": _matching("resource.kubernetes.io/socket", {"derivedAttributes": [{"name": "resource.kubernetes.io/socket"}]}),
		"selected": _selecting(`device.attributes['resource.kubernetes.io']['pciBusID'] != ""`),
		"a method": _selecting(`device.attributes["resource.kubernetes.io"].exists(name, name == "pcieRoot")`),
	}
	dra_unknown_attribute.warn == set() with input as given
}
