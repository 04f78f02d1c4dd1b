# METADATA
# title: Stored tolerations have an effect
# description: >-
#   Up to Kubernetes 1.34 the API server stores tolerations while DRADeviceTaints is off, and nothing reads them.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.dra_tolerations_ignored

import data.topokeeper.lib.dra

warn contains msg if {
	input.gates.DRADeviceTaints == false
	dra.minor <= 34
	some form in dra.forms(dra.kept)
	dra.tolerates(form)
	msg := sprintf("%s.tolerations: stored to no effect, as DRADeviceTaints is off; enable the gate or remove them", [form.field])
}
