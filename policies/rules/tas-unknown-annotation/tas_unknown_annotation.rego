# METADATA
# title: Topology annotations are spelled as Kueue spells them
# description: >-
#   Kueue ignores a podset annotation that it does not know, and one with the wrong prefix. A key from a newer
#   Kueue is reported too.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.tas_unknown_annotation

import data.topokeeper.lib.labels
import data.topokeeper.lib.tas

warn contains msg if {
	some pods in input.podSets
	some key, _ in pods.annotations
	not key in tas.known
	regex.match(`(?i)^(kueue[^/]*/)?podset[-_]`, key)
	msg := sprintf(
		"%s: Kueue does not know the annotation %.100s; the closest that it knows is %s",
		[tas.field(object.remove(pods, {"requestPath"}), key), key, labels.closest(key, tas.known)],
	)
}
