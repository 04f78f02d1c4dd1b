package topokeeper.rules.dra_device_tainted_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_device_tainted

test_other_value if {
	got := dra_device_tainted.warn with input as fixtures.tainted("NoSchedule", [{"key": "ecc", "value": "few"}, {"operator": "In"}])
	got == {`device gpu/n1/0 has the NoSchedule taint "ecc", which its allocation does not tolerate; recreate the pod and its claim to get another device`}
}

test_passes[name] if {
	some name, given in {
		"tolerated without an effect": fixtures.tainted("NoSchedule", [{"key": "ecc", "value": "many"}]),
		"effect None": fixtures.tainted("None", []),
	}
	dra_device_tainted.warn == set() with input as given
}
