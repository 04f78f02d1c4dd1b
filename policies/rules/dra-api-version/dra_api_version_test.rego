package topokeeper.rules.dra_api_version_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.dra_api_version

_object(kind, version, kubernetes) := fixtures.create({"kind": kind, "apiVersion": concat("/", ["resource.k8s.io", version])}, kubernetes, [])

test_too_new if {
	got := dra_api_version.warn with input as _object("DeviceTaintRule", "v1beta2", "1.35")
	got == {`apiVersion: Kubernetes 1.35 has no DeviceTaintRule in resource.k8s.io/v1beta2; use resource.k8s.io/v1alpha3`}
}

test_removed if {
	got := dra_api_version.warn with input as _object("ResourceClaim", "v1alpha3", "1.34")
	got == {`apiVersion: Kubernetes 1.34 has no ResourceClaim in resource.k8s.io/v1alpha3; use resource.k8s.io/v1`}
}

test_kind_is_too_new if {
	got := dra_api_version.warn with input as _object("DeviceTaintRule", "v1", "1.32")
	got == {`apiVersion: Kubernetes 1.32 has no DeviceTaintRule in resource.k8s.io/v1; upgrade the cluster, as this release has no such kind`}
}

test_passes[name] if {
	some name, given in {
		"off by default": _object("DeviceTaintRule", "v1beta2", "1.36"),
		"alpha": _object("DeviceTaintRule", "v1alpha3", "1.35"),
		"an older beta": _object("ResourceClaim", "v1beta1", "1.37"),
		"a kind that is not listed": _object("ResourcePoolStatusRequest", "v1alpha3", "1.36"),
	}
	dra_api_version.warn == set() with input as given
}
