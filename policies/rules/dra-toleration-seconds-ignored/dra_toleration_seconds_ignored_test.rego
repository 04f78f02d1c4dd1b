package topokeeper.rules.dra_toleration_seconds_ignored_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_toleration_seconds_ignored

test_zero_too if {
	got := dra_toleration_seconds_ignored.warn with input as fixtures.tolerating([{"effect": "NoSchedule", "tolerationSeconds": 0}])
	got == {`spec.devices.requests[0].exactly.tolerations[0].tolerationSeconds: ignored unless the effect is NoExecute; set that effect or remove the seconds`}
}

test_passes[name] if {
	some name, given in {
		"NoExecute": fixtures.tolerating([{"effect": "NoExecute", "tolerationSeconds": 5}]),
		"null": fixtures.tolerating([{"tolerationSeconds": null}]),
	}
	dra_toleration_seconds_ignored.warn == set() with input as given
}
