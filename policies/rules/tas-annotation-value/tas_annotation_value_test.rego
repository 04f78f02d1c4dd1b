package topokeeper.rules.tas_annotation_value_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_annotation_value

test_names_each_bad_value if {
	got := tas_annotation_value.deny with input as fixtures.job({"required-topology": "a/b/c", "unconstrained-topology": "yes", "slice-size": "5.0"})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-required-topology]: "a/b/c" is not a label key; name a node label: an optional DNS prefix and /, then 1 to 63 letters, digits, '-', '_' or '.'`, `spec.template.metadata.annotations[kueue.x-k8s.io/podset-unconstrained-topology]: "yes" is not a boolean; write "true"`, `spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-size]: "5.0" is not a slice size; write a whole number from 1 to 2147483647`}
}

test_says_to_quote if {
	got := tas_annotation_value.deny with input as {"podSets": [object.union(fixtures.pod_set("spec.template", 8, fixtures.slices("4")), {"unquoted": ["kueue.x-k8s.io/podset-slice-size", "port"]})]}
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-size]: the value is not a string; quote it: "4"`}
}

test_passes[name] if {
	some name, given in {
		"sign and zeros": fixtures.job(fixtures.slices("+000000000005")),
		"largest int32": fixtures.job(fixtures.slices("2147483647")),
		"short boolean": fixtures.job({"unconstrained-topology": "T"}),
	}
	tas_annotation_value.deny == set() with input as given
}

test_false_where_kueue_refuses_it if {
	got := tas_annotation_value.deny with input as fixtures.gated(fixtures.job({"unconstrained-topology": "false"}), {"TASRejectFalseUnconstrainedTopology": true})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-unconstrained-topology]: "false" is refused, as Kueue's gate TASRejectFalseUnconstrainedTopology is on; remove it or write "true"`}
}
