# METADATA
# title: Multi-layer slice constraints are well formed
# description: >-
#   The annotation is a JSON array of one to three layers, each with its own level and a size that divides the
#   size before it. It replaces the slice level and size, and needs Kueue's gate TASMultiLayerTopology. With
#   TASPartialSlices on, the first of several layers must divide the pod count.
# custom:
#   at: {webhook: deny, cli: deny, node: warn, audit: warn}
package topokeeper.rules.tas_constraints

import data.topokeeper.lib.labels
import data.topokeeper.lib.tas

deny contains msg if {
	some pods in tas.annotated
	pods.annotations[tas.constraints]
	some problem in _problems(pods)
	msg := sprintf("%s: %s", [tas.field(pods, tas.constraints), problem])
}

deny contains msg if {
	input.gates.TASPartialSlices
	some pods in tas.annotated
	pods.tas.constraints[1]
	tas.count_checked(pods)
	size := pods.tas.constraints[0].size
	size <= pods.count # tas-slice-exceeds-count reports the others.
	pods.count % size != 0
	msg := sprintf(
		"%s: layer 1: size %d does not divide the pod count %d, and only a single layer may leave a partial slice; make the count a multiple",
		[tas.field(pods, tas.constraints), size, pods.count],
	)
}

_problems(pods) := {"Kueue's gate TASMultiLayerTopology is off; enable it, or use podset-slice-required-topology and podset-slice-size"} if {
	input.gates.TASMultiLayerTopology == false
} else := _conflicts(pods) | _layer_problems(pods.tas)

_conflicts(pods) := {sprintf("cannot be combined with %s; write that slice as the first layer", [tas.short(key)]) |
	some key in [tas.slice_level, tas.slice_size]
	pods.annotations[key]
}

_layer_problems(decoded) := {sprintf(`%s; write JSON such as [{"topology": "example.com/rack", "size": 4}]`, [decoded.constraintsError])} if {
	decoded.constraintsError
} else := {sprintf("has %d layers; give 1 to 3", [layers])} if {
	layers := count(object.get(decoded, "constraints", []))
	not layers in {1, 2, 3}
} else := _level_problems(decoded.constraints) | _size_problems(decoded.constraints)

_level_problems(layers) := {sprintf("layer %d: %s", [i + 1, _level_problem(layers, i)]) | some i, _ in layers}

_size_problems(layers) := {sprintf("layer %d: %s", [i + 1, _size_problem(layers, i)]) | some i, _ in layers}

_level_problem(layers, i) := sprintf("topology %q is not a label key; name a node label: %s", [layers[i].topology, labels.key_syntax]) if {
	not labels.is_key(layers[i].topology)
} else := sprintf("topology %q is repeated; give each layer its own level", [layers[i].topology]) if {
	some earlier in array.slice(layers, 0, i)
	earlier.topology == layers[i].topology
}

_size_problem(layers, i) := sprintf("size is %d; set it to 1 or more", [layers[i].size]) if {
	layers[i].size < 1
} else := sprintf("size %d does not divide %d, the size before it; choose a divisor", [layers[i].size, layers[i - 1].size]) if {
	i > 0
	layers[i - 1].size % layers[i].size != 0
}
