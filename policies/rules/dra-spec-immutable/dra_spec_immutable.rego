# METADATA
# title: A claim's spec does not change
# description: >-
#   The API server refuses an update to the spec of a ResourceClaim or ResourceClaimTemplate. It compares after
#   defaulting, and after dropping disabled fields.
# custom:
#   at: {cli: deny}
package topokeeper.rules.dra_spec_immutable

import data.topokeeper.lib.dra

deny contains msg if {
	input.oldObject
	before := _leaves(input.oldObject, dra.old)
	after := {leaf | some leaf in _leaves(input.object, dra.kept); not _dropped_from_constraint(leaf[0])}
	[path, _] := min(((before - after) | (after - before)))
	msg := sprintf("%s: the spec cannot change; delete and recreate the %s, or give it a new name", [_field(path), dra.kind])
}

_dropped_from_constraint(path) if {
	path[count(path) - 3] == "constraints"
	path[count(path) - 1] in dra.dropped
}

# Two specs are equal if they have the same leaves: each value that the server keeps, with its path.
_leaves(claim, requests) := {[path, _canonical(path, value)] |
	patch := {"op": "add", "path": dra.requests_path, "value": [_request(request) | some request in requests]}
	walk(_patched(claim, patch).spec, [tail, value])
	path := array.concat(["spec"], tail)
	_counts(path, value)
}

_patched(claim, patch) := patched if {
	count(patch.value) > 0
	patched := json.patch({"spec": claim.spec}, [patch])
} else := claim

_request(request) := object.union_n([
	object.filter(request, {"name"}),
	{"exactly": _form(request.exactly) | dra.is_exact(request)},
	{"firstAvailable": [_form(body) | some body in request.firstAvailable]},
])

_form(body) := object.union_n([
	{"allocationMode": "ExactCount"},
	{"count": 1 | object.get(body, "allocationMode", "") in {null, "", "ExactCount"}},
	{name: value | some name, value in body; not value in {null, "", 0}},
	{"tolerations": [dra.defaulted(toleration) | some toleration in body.tolerations]},
])

# An empty value equals an absent one, except in a driver's parameters, in labels and annotations, and for capacity.
_counts(_, value) if {
	not is_object(value)
	not is_array(value)
	not value in {null, ""}
}

_counts(path, value) if {
	json.marshal(value) in {"null", `""`, "[]", "{}"}
	some i, step in path
	step in {"parameters", "labels", "annotations"}
	i < count(path) - 1
}

_counts(path, value) if {
	path[count(path) - 1] == "capacity"
	is_object(value)
}

_canonical(path, value) := value if {
	"parameters" in path
} else := "" if {
	value == null
} else := {} if {
	is_object(value)
} else := quantity if {
	path[count(path) - 3] == "capacity"
	quantity := units.parse(sprintf("%v", [value]))
} else := value

_field(path) := trim_prefix(concat("", [_step(step) | some step in path]), ".")

_step(step) := sprintf("[%d]", [step]) if {
	is_number(step)
} else := concat("", [".", step])
