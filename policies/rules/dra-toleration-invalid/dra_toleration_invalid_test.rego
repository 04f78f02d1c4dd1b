package topokeeper.rules.dra_toleration_invalid_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_toleration_invalid

test_each_field if {
	got := dra_toleration_invalid.deny with input as fixtures.tolerating([{"key": "-x"}, {"operator": "In"}, {"operator": "Exists", "value": "a"}, {"value": "a b"}, {"value": true}, {"tolerationSeconds": "5"}])
	got == {`spec.devices.requests[0].exactly.tolerations[0].key: "-x" is not a label key; use an optional DNS prefix and /, then 1 to 63 letters, digits, '-', '_' or '.'`, `spec.devices.requests[0].exactly.tolerations[1].operator: "In" is not an operator; use Equal or Exists`, `spec.devices.requests[0].exactly.tolerations[2].value: "a" cannot go with the operator Exists; remove it or use Equal`, `spec.devices.requests[0].exactly.tolerations[3].value: "a b" is not a label value; use up to 63 letters, digits, '-', '_' or '.'`, `spec.devices.requests[0].exactly.tolerations[4].value: true is not a string; quote it`, `spec.devices.requests[0].exactly.tolerations[5].tolerationSeconds: is not a whole number; write one, without quotes`}
}

test_wrong_type_is_refused_before_dropping if {
	claim := fixtures.claim([fixtures.exactly({"tolerations": [{"key": 5}]})])
	got := dra_toleration_invalid.deny with input as fixtures.create(claim, "1.35", ["DRADeviceTaints"])
	got == {"spec.devices.requests[0].exactly.tolerations[0].key: 5 is not a string; quote it"}
}

test_none_before_1_35 if {
	got := dra_toleration_invalid.deny with input as object.union(fixtures.tolerating([{"effect": "None"}]), {"kubernetesVersion": "1.34"})
	got == {`spec.devices.requests[0].exactly.tolerations[0].effect: "None" is not an effect; use one of NoExecute, NoSchedule`}
}

test_passes[name] if {
	some name, given in {
		"None from 1.35": fixtures.tolerating([{"effect": "None"}]),
		"seventeen": fixtures.tolerating([{"key": "a"} | some _ in numbers.range(1, 17)]),
		"dropped before validation": fixtures.create(fixtures.claim([fixtures.exactly({"tolerations": [{"operator": "In"}]})]), "1.35", ["DRADeviceTaints"]),
	}
	dra_toleration_invalid.deny == set() with input as given
}
