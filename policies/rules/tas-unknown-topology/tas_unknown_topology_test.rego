package topokeeper.rules.tas_unknown_topology_test

import data.topokeeper.rules.tas_unknown_topology

_flavor(name, known) := {"object": {"spec": {"topologyName": name}}, "context": {"topologyNames": known}}

test_typo if {
	got := tas_unknown_topology.warn with input as _flavor("dcc", ["dc", "edge"])
	got == {`spec.topologyName: no known Topology is named "dcc", so queues with this flavor admit nothing; create it, or use one of dc, edge`}
}

test_cluster_has_none if {
	got := tas_unknown_topology.warn with input as _flavor("dc", [])
	got == {`spec.topologyName: no known Topology is named "dc", so queues with this flavor admit nothing; create it`}
}

test_passes[name] if {
	some name, given in {"known": _flavor("dc", ["dc"]), "nothing is known": {"object": {"spec": {"topologyName": "dc"}}}}
	tas_unknown_topology.warn == set() with input as given
}
