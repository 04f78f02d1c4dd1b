# METADATA
# title: firstAvailable is enabled
# description: >-
#   While DRAPrioritizedList is off the API server drops firstAvailable, unless the old object has one, and then
#   refuses the empty request.
# custom:
#   at: {cli: deny}
package topokeeper.rules.dra_prioritized_list_disabled

import data.topokeeper.lib.dra

deny contains msg if {
	some i, request in dra.sent
	"firstAvailable" in dra.dropped
	dra.is_prioritized(request)
	not dra.is_exact(request)
	msg := sprintf("%s.firstAvailable: refused, as DRAPrioritizedList is off; enable the gate or use exactly", [dra.field(i)])
}
