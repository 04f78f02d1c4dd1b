package topokeeper.rules.tas_not_pinned_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_not_pinned

test_level_missing if {
	got := tas_not_pinned.warn with input as fixtures.admitted({"required-topology": "rack"}, {"pod": {"nodeSelector": {"gpu": "a100"}}})
	got == {`the pod's nodeSelector has neither kubernetes.io/hostname nor rack, so Kueue did not place it; use a flavor with a topologyName, and leave the topology gate for Kueue to remove`}
}

test_unconstrained_without_selector if {
	got := tas_not_pinned.warn with input as fixtures.admitted({"unconstrained-topology": "true"}, {"pod": {"nodeSelector": {}}})
	got == {`the pod's nodeSelector has neither kubernetes.io/hostname nor any level, so Kueue did not place it; use a flavor with a topologyName, and leave the topology gate for Kueue to remove`}
}

test_passes[name] if {
	some name, given in {
		"hostname only": fixtures.admitted({"required-topology": "rack"}, {"pod": {"nodeSelector": {"kubernetes.io/hostname": "n1"}}}),
		"every level": fixtures.admitted({"required-topology": "rack"}, {"pod": {"nodeSelector": {"rack": "r1"}}}),
		"Pod object unknown": fixtures.admitted({"required-topology": "rack"}, {}),
	}
	tas_not_pinned.warn == set() with input as given
}
