package topokeeper.rules.tas_slice_pair_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_slice_pair

test_size_alone if {
	got := tas_slice_pair.deny with input as fixtures.job({"slice-size": "2"})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-size]: needs podset-slice-required-topology; set both or neither`}
}

test_level_alone if {
	got := tas_slice_pair.deny with input as fixtures.job({"slice-required-topology": ""})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology]: needs podset-slice-size; set both or neither`}
}

test_passes[name] if {
	some name, given in {"both": fixtures.job(fixtures.slices("2"))}
	tas_slice_pair.deny == set() with input as given
}

test_half_a_template_passes if {
	half := object.union(fixtures.pod_set("spec", 1, {"slice-size": "2"}), {"partial": true})
	tas_slice_pair.deny == set() with input as {"podSets": [half]}
}
