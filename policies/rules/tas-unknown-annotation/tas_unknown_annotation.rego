# METADATA
# title: Topology annotations are spelled as Kueue spells them
# description: >-
#   Kueue ignores a podset annotation that it does not know, and one with the wrong prefix. A key from a newer
#   Kueue is reported too.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.tas_unknown_annotation

import data.topokeeper.lib.tas

warn contains msg if {
	some pods in input.podSets
	some key, _ in pods.annotations
	not key in tas.known
	regex.match(`(?i)^(kueue[^/]*/)?podset[-_]`, key)
	msg := sprintf(
		"%s.annotations[%s]: Kueue does not know this annotation; use kueue.x-k8s.io/podset- followed by one of %s",
		[tas.metadata(pods), key, concat(", ", {trim_prefix(name, "kueue.x-k8s.io/podset-") | some name in tas.known})],
	)
}
