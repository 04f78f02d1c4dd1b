package topokeeper.rules.dra_toleration_no_effect_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_toleration_no_effect

test_no_effect if {
	got := dra_toleration_no_effect.warn with input as fixtures.tolerating([{"key": "ecc"}, {"key": "other", "effect": "NoExecute"}])
	got == {`spec.devices.requests[0].exactly.tolerations[0]: without an effect it allows allocation but does not stop eviction; set effect to NoSchedule or NoExecute, or list it once with each`}
}

test_passes[name] if {
	some name, given in {
		"NoSchedule": fixtures.tolerating([{"key": "ecc", "effect": "NoSchedule"}]),
		"a sibling stops eviction": fixtures.tolerating([{"key": "ecc"}, {"key": "ecc", "operator": "Exists", "effect": "NoExecute"}]),
	}
	dra_toleration_no_effect.warn == set() with input as given
}
