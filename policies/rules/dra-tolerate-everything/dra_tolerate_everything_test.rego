package topokeeper.rules.dra_tolerate_everything_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_tolerate_everything

test_no_key if {
	got := dra_tolerate_everything.warn with input as fixtures.tolerating([{"operator": "Exists"}])
	got == {`spec.devices.requests[0].exactly.tolerations[0]: with no key it tolerates every taint, also those of broken devices; set key`}
}

test_passes[name] if {
	some name, given in {
		"a key": fixtures.tolerating([{"key": "ecc", "operator": "Exists"}]),
		"Equal": fixtures.tolerating([{"value": "a"}]),
	}
	dra_tolerate_everything.warn == set() with input as given
}
