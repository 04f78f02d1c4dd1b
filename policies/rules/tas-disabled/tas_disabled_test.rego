package topokeeper.rules.tas_disabled_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_disabled

test_gate_off if {
	got := tas_disabled.warn with input as fixtures.gated(fixtures.job(fixtures.slices("2")), {"TopologyAwareScheduling": false})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology]: the topology request is ignored, as Kueue's gate TopologyAwareScheduling is off; enable the gate or remove the request`}
}

test_passes[name] if {
	some name, given in {
		"gate on": fixtures.gated(fixtures.job(fixtures.slices("2")), {"TopologyAwareScheduling": true}),
		"no request": fixtures.gated(fixtures.job({}), {"TopologyAwareScheduling": false}),
	}
	tas_disabled.warn == set() with input as given
}
