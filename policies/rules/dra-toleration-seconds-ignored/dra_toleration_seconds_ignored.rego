# METADATA
# title: tolerationSeconds goes with NoExecute
# description: >-
#   The seconds delay an eviction, so they count only where the effect is NoExecute.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.dra_toleration_seconds_ignored

import data.topokeeper.lib.dra

warn contains msg if {
	some toleration in dra.tolerations
	toleration.tolerationSeconds
	toleration.effect != "NoExecute"
	msg := sprintf("%s.tolerationSeconds: ignored unless the effect is NoExecute; set that effect or remove the seconds", [toleration.field])
}
