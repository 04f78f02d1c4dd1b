# METADATA
# title: A claim's fields are stored
# description: >-
#   The API server silently drops a field whose gate is off, unless the old object uses that gate. The claim is
#   then allocated as if the field had never been written. Tolerations have their own rule,
#   dra-tolerations-dropped. Only the mutating webhook can see this.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.dra_field_dropped

import data.topokeeper.lib.dra

warn contains msg if {
	dra.spec_path
	some use in dra.disabled_uses(input.object, dra.sent)
	use.value != false
	not _reported_elsewhere(use)
	msg := sprintf("%s.%s: %s or remove the field", [use.field, use.name, _problem(use.name, dra.gated_fields[use.name])])
}

_problem(name, gated) := problem if {
	dra.minor < gated.since
	problem := sprintf("the API server drops or refuses %s, which came with Kubernetes 1.%d; upgrade the cluster and enable %s,", [name, gated.since, gated.gate])
} else := sprintf("the API server %s, as %s is off; enable the gate", [_fate(name), gated.gate])

_fate(name) := "drops distinctAttribute and then refuses the empty constraint" if {
	name == "distinctAttribute"
	name in dra.dropped
} else := concat(" ", ["drops", name]) if {
	name in dra.dropped
} else := sprintf("stores %s to no effect", [name]) if {
	dra.minor < dra.gated_fields[name].droppedFrom
}

_reported_elsewhere(use) if use.name == "tolerations"

# It goes with the whole list.
_reported_elsewhere(use) if {
	use.place == "subrequest"
	"firstAvailable" in dra.dropped
}

# dra-prioritized-list-disabled denies a request that is left with no form.
_reported_elsewhere(use) if {
	use.name == "firstAvailable"
	some i, request in dra.sent
	dra.field(i) == use.field
	not dra.is_exact(request)
}
