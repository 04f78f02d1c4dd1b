# METADATA
# title: A slice has a level and a size
# description: >-
#   Kueue refuses either of the slice level and slice size annotations without the other. A TrainJob and its
#   runtime may give one each, so they are judged only together.
# custom:
#   at: {webhook: deny, cli: deny, node: warn, audit: warn}
package topokeeper.rules.tas_slice_pair

import data.topokeeper.lib.tas

deny contains msg if {
	some pods in tas.annotated
	not pods.partial
	some key, other in {tas.slice_level: tas.slice_size, tas.slice_size: tas.slice_level}
	pods.annotations[key]
	not pods.annotations[other]
	msg := sprintf("%s: needs %s; set both or neither", [tas.field(pods, key), tas.short(other)])
}
