# METADATA
# description: |
#   What the API server makes of a ResourceClaim or a ResourceClaimTemplate: it converts
#   v1beta1, drops the fields of disabled features, and only then validates.
package topokeeper.lib.dra

minor := to_number(split(input.kubernetesVersion, ".")[1])

kind := input.object.kind if startswith(input.object.apiVersion, "resource.k8s.io/")

# METADATA
# description: The path of the claim's spec in the object. It is undefined for other kinds, and rules stop here.
spec_path := {"ResourceClaim": ["spec"], "ResourceClaimTemplate": ["spec", "spec"]}[kind]

requests_path := array.concat(spec_path, ["devices", "requests"])

# METADATA
# description: The object's requests as sent, in v1's form.
sent := _requests(input.object) if spec_path

# METADATA
# description: The old object's requests, in v1's form.
old := _requests(input.oldObject) if spec_path

_requests(claim) := [_v1(claim.apiVersion, request) | some request in object.get(claim, requests_path, [])]

_v1(version, request) := object.union(object.filter(request, _outer), {"exactly": inner}) if {
	version == "resource.k8s.io/v1beta1"
	inner := object.remove(request, _outer)
	some value in inner
	not value in {null, "", 0}
} else := request

_outer := {"name", "firstAvailable"}

is_exact(request) if is_object(request.exactly)

is_prioritized(request) if {
	is_array(request.firstAvailable)
	count(request.firstAvailable) > 0
}

# METADATA
# description: Each form in a list of requests, with its field path. A form is `exactly`, or one entry of `firstAvailable`.
forms(requests) := array.concat(
	[{"field": _exact_field(i), "prioritized": false, "body": request.exactly} |
		some i, request in requests
		is_exact(request)
	],
	[{"field": sprintf("%s.firstAvailable[%d]", [field(i), j]), "prioritized": true, "body": body} |
		some i, request in requests
		some j, body in request.firstAvailable
	],
)

field(i) := sprintf("%s[%d]", [concat(".", requests_path), i])

_exact_field(i) := field(i) if {
	input.object.apiVersion == "resource.k8s.io/v1beta1"
} else := concat("", [field(i), ".exactly"])

tolerates(form) if is_object(form.body.tolerations[_])

# METADATA
# description: The fields that the API server drops. A field survives its gate if the old object uses it.
dropped contains "firstAvailable" if {
	input.gates.DRAPrioritizedList == false
	not "firstAvailable" in _in_use
}

dropped contains "tolerations" if {
	input.gates.DRADeviceTaints == false
	minor >= 35
	not "tolerations" in _in_use
}

dropped contains "adminAccess" if {
	input.gates.DRAAdminAccess == false
	not "adminAccess" in _in_use
}

dropped contains "capacity" if {
	input.gates.DRAConsumableCapacity == false
	not "capacity" in _in_use
}

_in_use contains "firstAvailable" if is_prioritized(old[_])

_in_use contains "tolerations" if tolerates(forms(old)[_])

_in_use contains "adminAccess" if is_boolean(old[_].exactly.adminAccess)

_in_use contains "capacity" if is_object(forms(old)[_].body.capacity)

_in_use contains "capacity" if is_string(object.get(input.oldObject, spec_path, {}).devices.constraints[_].distinctAttribute)

# METADATA
# description: The requests that are left after dropping.
kept := sent if {
	sent
	count(dropped) == 0
} else := [object.remove(_drop_in_forms(request), dropped) | some request in sent] if {
	sent
}

_drop_in_forms(request) := object.union_n([
	object.remove(request, {"exactly", "firstAvailable"}),
	{"exactly": object.remove(request.exactly, dropped) | is_exact(request)},
	{"firstAvailable": bodies |
		is_prioritized(request)
		bodies := [object.remove(body, dropped) | some body in request.firstAvailable]
	},
])

# METADATA
# description: The tolerations that are left after dropping.
tolerations := tolerations_in(kept)

# METADATA
# description: The tolerations of some requests, with defaults, their field paths and those of their forms.
tolerations_in(requests) := [object.union(defaulted(toleration), place) |
	some form in forms(requests)
	some i, toleration in form.body.tolerations
	place := {"field": sprintf("%s.tolerations[%d]", [form.field, i]), "form": form.field}
]

defaulted(toleration) := object.union(
	{"key": "", "operator": "Equal", "value": "", "effect": ""},
	{name: value | some name, value in toleration; not value in {null, ""}},
)
