package topokeeper.rules.dra_device_evicting_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_device_evicting

test_toleration_without_effect if {
	got := dra_device_evicting.deny with input as fixtures.tainted("NoExecute", [{"operator": "Exists"}])
	got == {`device gpu/n1/0 has the NoExecute taint "ecc", which its allocation does not tolerate, so its pods are evicted; remove the taint, or recreate the claim with a toleration whose effect is NoExecute`}
}

test_shortest_time_counts if {
	got := dra_device_evicting.deny with input as fixtures.tainted("NoExecute", [_for(9000000000), _for(60)])
	got == {`device gpu/n1/0 has the NoExecute taint "ecc", tolerated for only 60 s, so its pods are evicted; remove the taint, or recreate the claim with a toleration whose effect is NoExecute`}
}

test_negative_is_zero if {
	got := dra_device_evicting.deny with input as fixtures.tainted("NoExecute", [_for(-5)])
	got == {`device gpu/n1/0 has the NoExecute taint "ecc", tolerated for only 0 s, so its pods are evicted; remove the taint, or recreate the claim with a toleration whose effect is NoExecute`}
}

test_passes[name] if {
	some name, given in {
		"one is for ever": fixtures.tainted("NoExecute", [_for(60), {"key": "ecc", "value": "many", "effect": "NoExecute"}]),
		"NoSchedule": fixtures.tainted("NoSchedule", []),
	}
	dra_device_evicting.deny == set() with input as given
}

test_allows_for_clock_skew if {
	given := fixtures.tainted("NoExecute", [_for(60)])
	count(dra_device_evicting.deny) == 0 with input as given with time.now_ns as 90000000000
	count(dra_device_evicting.deny) == 1 with input as given with time.now_ns as 91000000000
}

_for(seconds) := {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}
