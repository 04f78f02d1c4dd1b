package topokeeper.rules.tas_node_missing_level_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_node_missing_level

test_preferred_too if {
	got := tas_node_missing_level.warn with input as fixtures.admitted({"preferred-topology": "rack"}, {"node": {"labels": {"block": "b1"}}})
	got == {`this node has no label "rack", which podset-preferred-topology names; label the node or correct the level`}
}

test_passes[name] if {
	some name, given in {
		"labelled": fixtures.admitted({"required-topology": "rack"}, {"node": {"labels": {"rack": ""}}}),
		"Node unknown": fixtures.admitted({"required-topology": "rack"}, {"node": {"name": "n1"}}),
	}
	tas_node_missing_level.warn == set() with input as given
}
