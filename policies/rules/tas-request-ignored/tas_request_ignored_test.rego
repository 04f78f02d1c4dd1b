package topokeeper.rules.tas_request_ignored_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_request_ignored

test_not_admitted if {
	got := tas_request_ignored.warn with input as fixtures.pod(fixtures.layers([["rack", 4]]))
	got == {`the pod asks for topology but Kueue did not admit it, so the request was ignored; label its workload kueue.x-k8s.io/queue-name, and check that Kueue manages this kind and namespace`}
}

test_admitted_without_assignment if {
	got := tas_request_ignored.warn with input as fixtures.admitted(fixtures.layers([["rack", 4]]), {})
	got == {`Kueue admitted the pod without a topology assignment, so its slices were ignored; upgrade Kueue to 0.17.8 or later, or add podset-required-topology, podset-preferred-topology or podset-unconstrained-topology`}
}

test_passes[name] if {
	some name, given in {
		"admitted": fixtures.admitted({"required-topology": "rack"}, {}),
		"only the workload annotation": object.union(fixtures.pod({"required-topology": "rack"}), {"pod": {"annotations": {"kueue.x-k8s.io/workload": "w"}}}),
		"slices with the mode that Kueue adds": fixtures.admitted(object.union(fixtures.slices("2"), {"unconstrained-topology": "true"}), {}),
		"no request": {"pod": {"name": "plain"}},
	}
	tas_request_ignored.warn == set() with input as given
}
