package topokeeper.rules.tas_constraints_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_constraints

test_gate_off if {
	got := tas_constraints.deny with input as object.union(fixtures.job(fixtures.layers([["rack", 4]])), {"gates": {"TASMultiLayerTopology": false}})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: Kueue's gate TASMultiLayerTopology is off; enable it, or use podset-slice-required-topology and podset-slice-size`}
}

test_with_slice_size if {
	got := tas_constraints.deny with input as fixtures.job(object.union(fixtures.layers([["rack", 4]]), {"slice-size": "4"}))
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: cannot be combined with podset-slice-size; write that slice as the first layer`}
}

test_not_decoded if {
	got := tas_constraints.deny with input as {"podSets": [object.union(fixtures.pod_set("spec.template", 8, fixtures.layers([])), {"tas": {"constraintsError": "is not JSON"}})]}
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: is not JSON; write JSON such as [{"topology": "example.com/rack", "size": 4}]`}
}

test_no_layers if {
	got := tas_constraints.deny with input as fixtures.job(fixtures.layers([]))
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: has 0 layers; give 1 to 3`}
}

test_bad_layers if {
	got := tas_constraints.deny with input as fixtures.job(fixtures.layers([["rack", 4], ["rack", 3], ["", 0]]))
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: layer 2: topology "rack" is repeated; give each layer its own level`, `spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: layer 2: size 3 does not divide 4, the size before it; choose a divisor`, `spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: layer 3: size is 0; set it to 1 or more`, `spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: layer 3: topology "" is not a label key; name a node label: an optional DNS prefix and /, then 1 to 63 letters, digits, '-', '_' or '.'`}
}

test_passes[name] if {
	some name, given in {"equal sizes": fixtures.job(fixtures.layers([["block", 8], ["rack", 4], ["host", 4]]))}
	tas_constraints.deny == set() with input as given
}

test_several_layers_divide_the_count_with_partial_slices if {
	uneven := fixtures.job(fixtures.layers([["block", 6], ["rack", 3]]))
	got := tas_constraints.deny with input as fixtures.gated(uneven, {"TASPartialSlices": true})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: layer 1: size 6 does not divide the pod count 8, and only a single layer may leave a partial slice; make the count a multiple`}
	tas_constraints.deny == set() with input as fixtures.gated(uneven, {"TASPartialSlices": false})
	tas_constraints.deny == set() with input as fixtures.gated(fixtures.job(fixtures.layers([["block", 6]])), {"TASPartialSlices": true})
}
