package topokeeper.rules.dra_spec_immutable_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_spec_immutable

test_count if {
	got := dra_spec_immutable.deny with input as _change({}, {"count": 2}, [])
	got == {`spec.devices.requests[0].exactly.count: the spec cannot change; delete and recreate the ResourceClaim, or give it a new name`}
}

test_toleration_added if {
	got := dra_spec_immutable.deny with input as _change({}, fixtures.tolerant, [])
	got == {`spec.devices.requests[0].exactly.tolerations[0].effect: the spec cannot change; delete and recreate the ResourceClaim, or give it a new name`}
}

test_zero_seconds_are_not_none if {
	got := dra_spec_immutable.deny with input as _change({"tolerations": [{}]}, {"tolerations": [{"tolerationSeconds": 0}]}, [])
	got == {`spec.devices.requests[0].exactly.tolerations[0].tolerationSeconds: the spec cannot change; delete and recreate the ResourceClaim, or give it a new name`}
}

test_passes[name] if {
	some name, given in {
		"defaults": _change({"allocationMode": "ExactCount", "count": 1, "tolerations": [{"operator": "Equal"}]}, {"selectors": [], "tolerations": [{"value": ""}]}, []),
		"added toleration is dropped": _change({}, fixtures.tolerant, ["DRADeviceTaints"]),
		"equal quantities": _change({"capacity": {"requests": {"memory": "1Gi"}}}, {"capacity": {"requests": {"memory": "1024Mi"}}}, []),
		"create": fixtures.tolerating([]),
	}
	dra_spec_immutable.deny == set() with input as given
}

_change(before, after, off) := fixtures.update(fixtures.claim([fixtures.exactly(before)]), fixtures.claim([fixtures.exactly(after)]), "1.35", off)
