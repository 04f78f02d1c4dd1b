# METADATA
# title: The unconstrained annotation is not false
# description: >-
#   On its own, false is an explicit request that names no level. No flavor matches it and the workload stays
#   pending. With its gate TASRejectFalseUnconstrainedTopology on, Kueue refuses false, and tas-annotation-value
#   denies it.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.tas_unconstrained_false

import data.topokeeper.lib.tas

warn contains msg if {
	some pods in tas.annotated
	pods.annotations[tas.unconstrained] in tas.false_values
	not input.gates.TASRejectFalseUnconstrainedTopology
	not pods.partial
	count(tas.levels(pods)) == 0
	msg := sprintf(
		`%s: false asks for topology but names no level, so the workload stays pending; remove it or write "true"`,
		[tas.field(pods, tas.unconstrained)],
	)
}
