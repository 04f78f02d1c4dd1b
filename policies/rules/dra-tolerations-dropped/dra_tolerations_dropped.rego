# METADATA
# title: Tolerations are stored
# description: >-
#   From Kubernetes 1.35 the API server silently drops tolerations while DRADeviceTaints is off, unless the old
#   object has one. In any version they go with a firstAvailable that DRAPrioritizedList drops. Only the mutating
#   webhook can see this.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.dra_tolerations_dropped

import data.topokeeper.lib.dra

warn contains msg if {
	dra.sent != dra.kept
	some form in dra.forms(dra.sent)
	dra.tolerates(form)
	msg := sprintf("%s.tolerations: the API server drops them %s", [form.field, _cause(form)])
}

_cause(form) := "with firstAvailable, as DRAPrioritizedList is off; enable the gate or move them to exactly" if {
	form.prioritized
	"firstAvailable" in dra.dropped
} else := "as DRADeviceTaints is off; enable the gate or remove them" if {
	"tolerations" in dra.dropped
}
