package topokeeper.rules.tas_level_too_long_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_level_too_long

test_level if {
	got := tas_level_too_long.warn with input as fixtures.job(fixtures.layers([["example.com/rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr", 2]]))
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: level "example.com/rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr" has 64 characters and a Workload holds 63; use a shorter node label`}
}

test_group if {
	got := tas_level_too_long.warn with input as fixtures.job({"group-name": sprintf("g%0256d", [0])})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-group-name]: the name has 257 characters and a Workload holds 256; shorten it`}
}

test_passes[name] if {
	some name, given in {"63 characters": fixtures.job({"required-topology": "example.com/rrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrrr"})}
	tas_level_too_long.warn == set() with input as given
}
