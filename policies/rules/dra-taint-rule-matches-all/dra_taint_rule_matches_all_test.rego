package topokeeper.rules.dra_taint_rule_matches_all_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_taint_rule_matches_all

test_empty_selector if {
	got := dra_taint_rule_matches_all.warn with input as _rule({}, "NoExecute", "1.34")
	got == {`spec.deviceSelector: selects every device, so NoExecute evicts every pod that uses DRA; set driver, pool or device`}
}

test_selector_that_the_server_discards if {
	got := dra_taint_rule_matches_all.warn with input as _rule({"deviceClassName": "gpu"}, "NoExecute", "1.35")
	got == {`spec.deviceSelector: selects every device, so NoExecute evicts every pod that uses DRA; set driver, pool or device`}
}

test_no_selector if {
	got := dra_taint_rule_matches_all.warn with input as _rule(null, "NoSchedule", "1.37")
	got == {`spec: with no deviceSelector the rule taints nothing, and on Kubernetes 1.37.0 may block all allocation; add one with driver, pool or device`}
}

test_passes[name] if {
	some name, given in {
		"a driver": _rule({"driver": "gpu"}, "NoExecute", "1.37"),
		"a class in 1.34": _rule({"deviceClassName": "gpu"}, "NoExecute", "1.34"),
		"evicts nothing": _rule({}, "NoSchedule", "1.37"),
	}
	dra_taint_rule_matches_all.warn == set() with input as given
}

_rule(selector, effect, version) := fixtures.create(
	{"apiVersion": "resource.k8s.io/v1", "kind": "DeviceTaintRule", "spec": {"deviceSelector": selector, "taint": {"effect": effect}}},
	version,
	[],
)
