# METADATA
# title: Tolerations are valid
# description: >-
#   The API server refuses a toleration with a bad key, operator, value or effect. It accepts the effect None
#   from Kubernetes 1.35, and any number of tolerations.
# custom:
#   at: {cli: deny}
package topokeeper.rules.dra_toleration_invalid

import data.topokeeper.lib.dra
import data.topokeeper.lib.labels

deny contains msg if {
	some toleration in dra.tolerations
	some name in _string_fields
	is_string(toleration[name])
	problem := _problem(name, toleration)
	msg := sprintf("%s.%s: %q %s", [toleration.field, name, toleration[name], problem])
}

# A value of the wrong type is refused as it is decoded, which comes before dropping.
deny contains msg if {
	some toleration in _sent
	some name in _string_fields
	not is_string(toleration[name])
	msg := sprintf("%s.%s: %v is not a string; quote it", [toleration.field, name, toleration[name]])
}

deny contains msg if {
	some toleration in _sent
	text := json.marshal(toleration.tolerationSeconds)
	not regex.match(`^-?[0-9]+$`, text)
	msg := sprintf("%s.tolerationSeconds: is not a whole number; write one, without quotes", [toleration.field])
}

_string_fields := ["key", "operator", "value", "effect"]

_sent := dra.tolerations if {
	dra.sent == dra.kept
} else := dra.tolerations_in(dra.sent)

_problem("key", toleration) := sprintf("is not a label key; use %s", [labels.key_syntax]) if {
	toleration.key != ""
	not labels.is_key(toleration.key)
}

_problem("operator", toleration) := "is not an operator; use Equal or Exists" if {
	not toleration.operator in {"Equal", "Exists"}
}

_problem("value", toleration) := "cannot go with the operator Exists; remove it or use Equal" if {
	toleration.operator == "Exists"
	toleration.value != ""
}

_problem("value", toleration) := "is not a label value; use up to 63 letters, digits, '-', '_' or '.'" if {
	toleration.operator == "Equal"
	not labels.is_value(toleration.value)
}

_problem("effect", toleration) := sprintf("is not an effect; use one of %s", [concat(", ", _effects)]) if {
	toleration.effect != ""
	not toleration.effect in _effects
}

_effects := {"NoExecute", "NoSchedule"} if {
	dra.minor <= 34
} else := {"NoExecute", "NoSchedule", "None"}
