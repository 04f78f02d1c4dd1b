# METADATA
# title: Topology spreading is enabled and well formed
# description: >-
#   With its gate TASTopologySpreading on, Kueue refuses a spreading annotation that has no required level beside
#   it, or does not hold one or two valid rules and at most one selector. With the gate off it ignores the
#   annotation, which is only warned of.
# custom:
#   at: {webhook: deny, cli: deny}
package topokeeper.rules.tas_spreading

import data.topokeeper.lib.tas

deny contains msg if {
	input.gates.TASTopologySpreading
	some pods in tas.annotated
	msg := sprintf("%s: %s", [tas.field(pods, tas.spreading), pods.tas.spreadingError])
}

deny contains msg if {
	input.gates.TASTopologySpreading
	some pods in tas.annotated
	pods.annotations[tas.spreading]
	not pods.annotations[tas.required]
	not pods.partial
	msg := sprintf("%s: spreading needs a required level; add podset-required-topology", [tas.field(pods, tas.spreading)])
}

warn contains msg if {
	input.gates.TASTopologySpreading == false
	some pods in tas.annotated
	pods.annotations[tas.spreading]
	msg := sprintf(
		"%s: spreading is ignored, as Kueue's gate TASTopologySpreading is off; enable the gate or remove the annotation",
		[tas.field(pods, tas.spreading)],
	)
}
