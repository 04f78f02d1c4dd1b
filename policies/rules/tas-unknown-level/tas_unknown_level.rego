# METADATA
# title: Requested levels are in a Topology
# description: >-
#   A workload stays pending unless one Topology has all its levels, with slices at or below the main level and
#   layers from coarse to fine. Spreading must be at or above the main level. The rule is silent where no
#   Topology is known.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.tas_unknown_level

import data.topokeeper.lib.labels
import data.topokeeper.lib.tas

warn contains msg if {
	input.context.topologies
	some pods in tas.annotated
	requests := tas.levels(pods)
	every request in requests {
		labels.is_key(request.level) # The rules that deny report the others.
	}
	every levels in _topologies {
		not _fits(requests, levels)
	}
	msg := _message(pods, requests)
}

warn contains msg if {
	input.gates.TASTopologySpreading
	input.context.topologies
	some pods in tas.annotated
	main := pods.annotations[tas.required]
	main in _known
	some rule in tas.spreading_rules(pods)
	level := rule.topologyKey
	every levels in _topologies {
		not _fits([{"level": level}, {"level": main}], levels)
	}
	msg := sprintf(
		"%s: no Topology has %.64q at or above the required level %.64q; spread over that level or a coarser one",
		[tas.field(pods, tas.spreading), level, main],
	)
}

_topologies := [levels |
	some topology in input.context.topologies
	levels := [level.nodeLabel | some level in topology.spec.levels]
]

_known := {level | some levels in _topologies; some level in levels}

_fits(requests, levels) if {
	depths := [depth | some request in requests; some depth, level in levels; level == request.level]
	count(depths) == count(requests)
	depths == sort(depths)
}

_message(pods, requests) := msg if {
	missing := [request | some request in requests; not request.level in _known][0]
	msg := sprintf(
		"%s: no Topology has the level %.100q; use one of %s",
		[tas.field(pods, missing.key), missing.level, concat(", ", _known)],
	)
} else := sprintf(
	"%s: no Topology has the levels %s in this order; list levels of one Topology, from coarse to fine",
	[tas.field(pods, requests[count(requests) - 1].key), concat(", ", [request.level | some request in requests])],
)
