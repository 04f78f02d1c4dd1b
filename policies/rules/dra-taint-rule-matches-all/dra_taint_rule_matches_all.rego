# METADATA
# title: A DeviceTaintRule selects particular devices
# description: >-
#   An empty selector with NoExecute evicts every pod that uses DRA. A rule with no selector should match
#   nothing, but was reported to block all allocation on Kubernetes 1.37.0.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.dra_taint_rule_matches_all

import data.topokeeper.lib.dra

warn contains msg if {
	input.object.kind == "DeviceTaintRule"
	dra.kind
	input.object.spec.taint.effect == "NoExecute"
	selector := input.object.spec.deviceSelector
	is_object(selector)
	every name in _selecting {
		object.get(selector, name, null) in {null, []}
	}
	msg := "spec.deviceSelector: selects every device, so NoExecute evicts every pod that uses DRA; set driver, pool or device"
}

warn contains msg if {
	input.object.kind == "DeviceTaintRule"
	dra.kind
	object.get(input.object, ["spec", "deviceSelector"], null) == null
	msg := "spec: with no deviceSelector the rule taints nothing, and on Kubernetes 1.37.0 may block all allocation; add one with driver, pool or device"
}

# Later servers discard the other two fields.
_selecting := {"driver", "pool", "device", "deviceClassName", "selectors"} if {
	dra.minor <= 34
} else := {"driver", "pool", "device"}
