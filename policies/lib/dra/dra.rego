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
# description: |
#   Every gated field of a claim's spec: its gate, where it can stand, the minor version of Kubernetes
#   that added it, and the one from which it is dropped. The versions between store it to no effect.
gated_fields := {
	"firstAvailable": {"gate": "DRAPrioritizedList", "places": {"request"}, "since": 33, "droppedFrom": 0},
	"adminAccess": {"gate": "DRAAdminAccess", "places": {"exactly"}, "since": 31, "droppedFrom": 0},
	"tolerations": {"gate": "DRADeviceTaints", "places": {"exactly", "subrequest"}, "since": 33, "droppedFrom": 35},
	"capacity": {"gate": "DRAConsumableCapacity", "places": {"exactly", "subrequest"}, "since": 34, "droppedFrom": 0},
	"distinctAttribute": {"gate": "DRAConsumableCapacity", "places": {"constraint"}, "since": 34, "droppedFrom": 35},
	"derivedAttributes": {"gate": "DRADerivedAttributes", "places": {"exactly", "subrequest"}, "since": 37, "droppedFrom": 0},
}

# METADATA
# description: The entries of a list beside the requests, such as constraints or config, each with its field path.
entries(claim, list) := [{"field": sprintf("%s.devices.%s[%d]", [concat(".", spec_path), list, i]), "body": body} |
	some i, body in object.get(claim, spec_path, {}).devices[list]
]

# METADATA
# description: The fields that a claim sets while their gates are off, each with its name, its value, and the place and path of what holds it.
disabled_uses(claim, requests) := {{"name": name, "value": value, "place": place, "field": part.field} |
	some name, gated in gated_fields
	input.gates[gated.gate] == false
	some place in gated.places
	some part in _parts(claim, requests, place)
	value := part.body[name]
	not value in {null, []}
}

_parts(_, requests, "request") := [{"field": field(i), "body": request} | some i, request in requests]

_parts(_, requests, "exactly") := [form | some form in forms(requests); not form.prioritized]

_parts(_, requests, "subrequest") := [form | some form in forms(requests); form.prioritized]

_parts(claim, _, "constraint") := entries(claim, "constraints")

# METADATA
# description: The fields that the API server drops. They survive their gate if the old object uses any field of that gate.
dropped contains name if {
	some name, gated in gated_fields
	input.gates[gated.gate] == false
	minor >= gated.droppedFrom
	not gated.gate in _gates_in_use
}

_gates_in_use contains gated_fields[use.name].gate if some use in disabled_uses(input.oldObject, old)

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
