package topokeeper.rules.tas_slice_remainder_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_slice_remainder

test_remainder if {
	got := tas_slice_remainder.warn with input as fixtures.job(fixtures.slices("3"))
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-size]: slices of 3 leave 2 of 8 pods over, which may stay gated; make the count a multiple of the size`}
}

test_excess_that_kueue_accepts if {
	got := tas_slice_remainder.warn with input as fixtures.workload({"kind": "StatefulSet"}, fixtures.slices("9"))
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-size]: slices of 9 leave 8 of 8 pods over, which may stay gated; make the count a multiple of the size`}
}

test_passes[name] if {
	some name, given in {
		"a partial slice": fixtures.gated(fixtures.job(fixtures.slices("3")), {"TASPartialSlices": true}),
		"layers that are denied": fixtures.gated(fixtures.job(fixtures.layers([["block", 6], ["rack", 3]])), {"TASPartialSlices": true}),
		"divisor": fixtures.job(fixtures.slices("4")),
		"excess that is denied": fixtures.job(fixtures.slices("9")),
		"a JobSet's Job": fixtures.workload({"kind": "Job", "metadata": {"ownerReferences": [{"kind": "JobSet"}]}}, fixtures.slices("3")),
	}
	tas_slice_remainder.warn == set() with input as given
}

test_layers_that_kueue_does_not_check if {
	layered := fixtures.workload({"kind": "StatefulSet"}, fixtures.layers([["block", 6], ["rack", 3]]))
	count(tas_slice_remainder.warn) == 1 with input as fixtures.gated(layered, {"TASPartialSlices": true})
}
