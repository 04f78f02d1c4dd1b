# METADATA
# title: A toleration names its taint
# description: >-
#   With no key and the operator Exists, a request accepts any tainted device, broken ones included. Claims for
#   administration and monitoring may mean to.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.dra_tolerate_everything

import data.topokeeper.lib.dra

warn contains msg if {
	some toleration in dra.tolerations
	toleration.key == ""
	toleration.operator == "Exists"
	msg := sprintf("%s: with no key it tolerates every taint, also those of broken devices; set key", [toleration.field])
}
