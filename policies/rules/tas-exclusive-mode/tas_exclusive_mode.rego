# METADATA
# title: A pod set has one topology mode
# description: >-
#   Kueue refuses a pod set with more than one of the required, preferred and unconstrained annotations, whatever
#   their values.
# custom:
#   at: {webhook: deny, cli: deny, node: warn, audit: warn}
package topokeeper.rules.tas_exclusive_mode

import data.topokeeper.lib.tas

deny contains msg if {
	some pods in tas.annotated
	modes := tas.modes(pods)
	count(modes) > 1
	names := concat(" and ", [tas.short(key) | some key in modes])
	msg := sprintf("%s: %s exclude each other; keep one", [tas.field(pods, modes[1]), names])
}
