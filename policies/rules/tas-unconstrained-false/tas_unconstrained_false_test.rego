package topokeeper.rules.tas_unconstrained_false_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_unconstrained_false

test_alone if {
	got := tas_unconstrained_false.warn with input as fixtures.job({"unconstrained-topology": "F"})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-unconstrained-topology]: false asks for topology but names no level, so the workload stays pending; remove it or write "true"`}
}

test_passes[name] if {
	some name, given in {
		"denied instead": fixtures.gated(fixtures.job({"unconstrained-topology": "false"}), {"TASRejectFalseUnconstrainedTopology": true}),
		"true": fixtures.job({"unconstrained-topology": "true"}),
		"with a slice level": fixtures.job(object.union(fixtures.slices("2"), {"unconstrained-topology": "false"})),
	}
	tas_unconstrained_false.warn == set() with input as given
}
