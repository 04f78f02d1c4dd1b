package topokeeper.rules.tas_spreading_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_spreading

_spread(more, on) := fixtures.gated(fixtures.job(object.union({"topology-spreading": "{}"}, more)), {"TASTopologySpreading": on})

test_without_a_required_level if {
	got := tas_spreading.deny with input as _spread({"preferred-topology": "rack"}, true)
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-topology-spreading]: spreading needs a required level; add podset-required-topology`}
}

test_gate_off if {
	got := tas_spreading.warn with input as _spread({}, false)
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-topology-spreading]: spreading is ignored, as Kueue's gate TASTopologySpreading is off; enable the gate or remove the annotation`}
	tas_spreading.deny == set() with input as _spread({}, false)
}

test_passes if {
tas_spreading.deny | tas_spreading.warn == set() with input as _spread({"required-topology": "rack"}, true)}
