# METADATA
# title: Constraints and configuration name existing requests
# description: >-
#   The API server refuses a claim in which a constraint or a config entry lists a name that is neither a request
#   nor request/subrequest.
# custom:
#   at: {cli: deny}
package topokeeper.rules.dra_unknown_request

import data.topokeeper.lib.dra

deny contains msg if {
	dra.spec_path
	some list in ["constraints", "config"]
	some entry in dra.entries(input.object, list)
	some i, name in entry.body.requests
	not name in _names
	msg := sprintf("%s.requests[%d]: the claim has no request %.100q; use one of its requests: %s", [entry.field, i, name, concat(", ", _names)])
}

_names contains request.name if {
	some request in dra.kept
	is_string(request.name)
}

_names contains concat("/", [request.name, subrequest.name]) if {
	some request in dra.kept
	some subrequest in request.firstAvailable
}
