package topokeeper.rules.tas_selector_drift_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_selector_drift

test_relabelled if {
	got := tas_selector_drift.warn with input as _placed({"name": "n1", "labels": {"rack": "r2"}})
	got == {`the pod selects rack=r1 but this node has rack=r2; restore the label or recreate the workload`, `the pod selects kubernetes.io/hostname=h1 but this node has no such label; restore the label or recreate the workload`}
}

test_passes[name] if {
	some name, given in {
		"hostname that is not the node's name": _placed({"name": "n1", "labels": {"rack": "r1", "kubernetes.io/hostname": "h1"}}),
		"Node unknown": _placed({"name": "n1"}),
	}
	tas_selector_drift.warn == set() with input as given
}

_placed(node) := fixtures.admitted({"required-topology": "rack"}, {"node": node, "pod": {"nodeSelector": {"rack": "r1", "kubernetes.io/hostname": "h1"}}})
