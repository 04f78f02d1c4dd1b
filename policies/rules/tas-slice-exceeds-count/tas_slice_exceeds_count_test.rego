package topokeeper.rules.tas_slice_exceeds_count_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_slice_exceeds_count

test_slice if {
	got := tas_slice_exceeds_count.deny with input as fixtures.job(fixtures.slices("9"))
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-size]: slice size 9 exceeds the pod count 8; lower the size or run more pods`}
}

test_first_layer if {
	got := tas_slice_exceeds_count.deny with input as fixtures.job(fixtures.layers([["block", 16], ["rack", 4]]))
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: slice size 16 exceeds the pod count 8; lower the size or run more pods`}
}

test_passes[name] if {
	some name, given in {
		"equal": fixtures.job(fixtures.slices("8")),
		"a Pod": fixtures.workload({"kind": "Pod"}, fixtures.slices("9")),
		"a StatefulSet": fixtures.workload({"kind": "StatefulSet"}, fixtures.slices("9")),
		"a JobSet's Job": fixtures.workload({"kind": "Job", "metadata": {"ownerReferences": [{"kind": "JobSet"}]}}, fixtures.slices("9")),
	}
	tas_slice_exceeds_count.deny == set() with input as given
}
