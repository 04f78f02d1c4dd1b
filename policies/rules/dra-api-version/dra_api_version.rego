# METADATA
# title: The API version exists in the cluster's Kubernetes
# description: >-
#   The kinds of resource.k8s.io reached each API version in different releases. A version that exists but is off
#   by default is not reported, since the cluster may have enabled it.
# custom:
#   at: {cli: warn}
package topokeeper.rules.dra_api_version

import data.topokeeper.lib.dra

warn contains msg if {
	versions := _versions[dra.kind]
	served := [entry.name | some entry in versions; entry.from <= dra.minor; dra.minor < entry.until]
	not trim_prefix(input.object.apiVersion, "resource.k8s.io/") in served
	msg := sprintf("apiVersion: Kubernetes %s has no %s in %s; %s", [input.kubernetesVersion, dra.kind, input.object.apiVersion, _remedy(served)])
}

_remedy(served) := concat("", ["use resource.k8s.io/", served[0]]) if {
	count(served) > 0
} else := "upgrade the cluster, as this release has no such kind"

# Newest first, with the minor versions of Kubernetes that add and remove each.
_core := [
	{"name": "v1", "from": 34, "until": 1000},
	{"name": "v1beta2", "from": 33, "until": 39},
	{"name": "v1beta1", "from": 32, "until": 38},
	{"name": "v1alpha3", "from": 31, "until": 34},
]

_before_device_classes := array.concat(_core, [{"name": "v1alpha2", "from": 27, "until": 31}])

_versions := {
	"DeviceClass": _core,
	"ResourceClaim": _before_device_classes,
	"ResourceClaimTemplate": _before_device_classes,
	"ResourceSlice": _before_device_classes,
	"DeviceTaintRule": [
		{"name": "v1", "from": 37, "until": 1000},
		{"name": "v1beta2", "from": 36, "until": 42},
		{"name": "v1alpha3", "from": 33, "until": 39},
	],
}
