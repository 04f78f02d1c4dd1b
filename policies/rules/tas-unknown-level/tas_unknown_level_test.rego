package topokeeper.rules.tas_unknown_level_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_unknown_level

test_typo if {
	got := tas_unknown_level.warn with input as _known({"required-topology": "rak"})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-required-topology]: no Topology has the level "rak"; use one of block, host, rack, switch`}
}

test_slice_above_main_level if {
	got := tas_unknown_level.warn with input as _known(object.union(fixtures.slices("2"), {"required-topology": "host"}))
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology]: no Topology has the levels host, rack in this order; list levels of one Topology, from coarse to fine`}
}

test_levels_of_two_topologies if {
	got := tas_unknown_level.warn with input as _known(fixtures.layers([["block", 4], ["switch", 2]]))
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-slice-required-topology-constraints]: no Topology has the levels block, switch in this order; list levels of one Topology, from coarse to fine`}
}

test_spreading[level] if {
	some level, warnings in {"block": 0, "rack": 0, "host": 1, "row": 1}
	spread := _known({"required-topology": "rack", "topology-spreading": json.marshal({"rules": [{"topologyKey": level}]})})
	count(tas_unknown_level.warn) == warnings with input as fixtures.gated(spread, {"TASTopologySpreading": true})
}

test_passes[name] if {
	some name, given in {
		"slice at the main level": _known(object.union(fixtures.slices("2"), {"required-topology": "rack"})),
		"second Topology": _known(fixtures.layers([["switch", 4], ["host", 2]])),
		"no level": _known({"unconstrained-topology": "true"}),
		"no Topology known": fixtures.job({"required-topology": "rak"}),
	}
	tas_unknown_level.warn == set() with input as given
}

_known(short) := object.union(fixtures.job(short), {"context": {"topologies": [_topology(["block", "rack", "host"]), _topology(["switch", "host"])]}})

_topology(levels) := {"spec": {"levels": [{"nodeLabel": level} | some level in levels]}}
