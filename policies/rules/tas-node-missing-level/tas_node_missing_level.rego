# METADATA
# title: The node has every requested level
# description: >-
#   Kueue uses only nodes that carry all levels of a Topology, so a missing label means a typo or a relabelled
#   node. The rule is silent until the Node object is known.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.tas_node_missing_level

import data.topokeeper.lib.labels
import data.topokeeper.lib.tas

warn contains msg if {
	input.pod.tas
	count(input.node.labels) > 0
	some request in tas.levels(input.pod)
	not input.node.labels[request.level]
	labels.is_key(request.level)
	msg := sprintf("this node has no label %q, which %s names; label the node or correct the level", [request.level, tas.short(request.key)])
}
