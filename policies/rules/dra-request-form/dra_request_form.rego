# METADATA
# title: A request has exactly one form
# description: >-
#   The API server refuses a request that has neither or both of exactly and firstAvailable, once it has dropped
#   disabled fields.
# custom:
#   at: {cli: deny}
package topokeeper.rules.dra_request_form

import data.topokeeper.lib.dra

deny contains msg if {
	some i, request in dra.kept
	problem := _problem(request, dra.sent[i])
	msg := sprintf("%s: %s", [dra.field(i), problem])
}

_problem(request, sent) := "has both exactly and firstAvailable; keep one" if {
	dra.is_exact(request)
	dra.is_prioritized(request)
} else := _remedy(sent) if {
	not dra.is_exact(request)
	not dra.is_prioritized(request)
}

_remedy(sent) := "has no form left once firstAvailable is dropped; use exactly" if {
	dra.is_prioritized(sent)
} else := "has deviceClassName at its top, as in v1beta1; move it and its neighbors under exactly" if {
	sent.deviceClassName != ""
} else := "has neither exactly nor firstAvailable; set one"
