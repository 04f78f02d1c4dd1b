package topokeeper.rules.tas_exclusive_mode_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_exclusive_mode

test_counts_keys_whatever_their_values if {
	got := tas_exclusive_mode.deny with input as fixtures.job({"required-topology": "", "unconstrained-topology": "false"})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-unconstrained-topology]: podset-required-topology and podset-unconstrained-topology exclude each other; keep one`}
}

test_runs_on_a_node if {
	got := tas_exclusive_mode.deny with input as fixtures.pod({"required-topology": "a", "preferred-topology": "b"})
	got == {`metadata.annotations[kueue.x-k8s.io/podset-preferred-topology]: podset-required-topology and podset-preferred-topology exclude each other; keep one`}
}

test_passes[name] if {
	some name, given in {"slices with the mode that Kueue adds": fixtures.pod(object.union(fixtures.slices("2"), {"unconstrained-topology": "true"}))}
	tas_exclusive_mode.deny == set() with input as given
}
