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
	some name in ["key", "operator", "value", "effect"]
	msg := sprintf("%s.%s: %s %s", [toleration.field, name, json.marshal(toleration[name]), _problem(name, toleration)])
}

deny contains msg if {
	some toleration in dra.tolerations
	not regex.match(`^-?[0-9]+$`, json.marshal(toleration.tolerationSeconds))
	toleration.tolerationSeconds
	msg := sprintf("%s.tolerationSeconds: is not a whole number; write one, without quotes", [toleration.field])
}

_problem(name, toleration) := "is not a string; quote it" if {
	not is_string(toleration[name])
} else := _string_problem(name, toleration)

_string_problem("key", toleration) := sprintf("is not a label key; use %s", [labels.key_syntax]) if {
	toleration.key != ""
	not labels.is_key(toleration.key)
}

_string_problem("operator", toleration) := "is not an operator; use Equal or Exists" if {
	not toleration.operator in {"Equal", "Exists"}
}

_string_problem("value", toleration) := "cannot go with the operator Exists; remove it or use Equal" if {
	toleration.operator == "Exists"
	toleration.value != ""
}

_string_problem("value", toleration) := "is not a label value; use up to 63 letters, digits, '-', '_' or '.'" if {
	toleration.operator == "Equal"
	not labels.is_value(toleration.value)
}

_string_problem("effect", toleration) := sprintf("is not an effect; use one of %s", [concat(", ", _effects)]) if {
	toleration.effect != ""
	not toleration.effect in _effects
}

_effects := {"NoExecute", "NoSchedule"} if {
	dra.minor <= 34
} else := {"NoExecute", "NoSchedule", "None"}
