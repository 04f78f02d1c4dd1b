# METADATA
# title: A toleration names its effect
# description: >-
#   A toleration without an effect lets a device with a NoExecute taint be allocated, but does not stop the
#   eviction that follows.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.dra_toleration_no_effect

import data.topokeeper.lib.dra

warn contains msg if {
	some toleration in dra.tolerations
	toleration.effect == ""
	not _covered(toleration)
	msg := sprintf(
		"%s: without an effect it allows allocation but does not stop eviction; set effect to NoSchedule or NoExecute, or list it once with each",
		[toleration.field],
	)
}

_covered(toleration) if {
	some other in dra.tolerations
	other.effect == "NoExecute"
	other.form == toleration.form
	other.key in {"", toleration.key}
	[other.operator, other.value] in {["Exists", ""], [toleration.operator, toleration.value]}
}
