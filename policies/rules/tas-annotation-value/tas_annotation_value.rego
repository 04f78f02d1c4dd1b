# METADATA
# title: Topology annotations have valid values
# description: >-
#   A level is a label key, the unconstrained annotation is a boolean, and a slice size is a whole number of at
#   least 1. Like every annotation, each is written as a string. Kueue's gate
#   TASRejectFalseUnconstrainedTopology also rules out false.
# custom:
#   at: {webhook: deny, cli: deny, node: warn, audit: warn}
package topokeeper.rules.tas_annotation_value

import data.topokeeper.lib.labels
import data.topokeeper.lib.tas

deny contains msg if {
	some pods in tas.annotated
	some key, value in pods.annotations
	key in tas.known
	problem := _problem(key, value)
	msg := sprintf("%s: %.100q %s", [tas.field(pods, key), value, problem])
}

deny contains msg if {
	some key in input.podSets[i].unquoted
	key in tas.known
	pods := input.podSets[i]
	msg := sprintf("%s: the value is not a string; quote it: %q", [tas.field(pods, key), pods.annotations[key]])
}

_problem(key, value) := sprintf("is not a label key; name a node label: %s", [labels.key_syntax]) if {
	key in {tas.required, tas.preferred, tas.slice_level}
	not labels.is_key(value)
}

_problem(key, value) := `is not a boolean; write "true"` if {
	key == tas.unconstrained
	not value in tas.true_values
	not value in tas.false_values
}

_problem(key, value) := `is refused, as Kueue's gate TASRejectFalseUnconstrainedTopology is on; remove it or write "true"` if {
	key == tas.unconstrained
	value in tas.false_values
	input.gates.TASRejectFalseUnconstrainedTopology
}

_problem(key, value) := "is not a slice size; write a whole number from 1 to 2147483647" if {
	key == tas.slice_size
	not tas.parse_size(value)
}
