# METADATA
# title: Levels fit in a Workload
# description: >-
#   A Workload holds levels of at most 63 characters, prefix included, and group names of at most 256. A longer
#   one passes Kueue's webhook, and the Workload is never created.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.tas_level_too_long

import data.topokeeper.lib.labels
import data.topokeeper.lib.tas

warn contains msg if {
	some pods in tas.annotated
	some request in tas.levels(pods)
	count(request.level) > 63
	labels.is_key(request.level)
	msg := sprintf(
		"%s: level %.100q has %d characters and a Workload holds 63; use a shorter node label",
		[tas.field(pods, request.key), request.level, count(request.level)],
	)
}

warn contains msg if {
	some pods in tas.annotated
	length := count(pods.annotations[tas.group_name])
	length > 256
	msg := sprintf("%s: the name has %d characters and a Workload holds 256; shorten it", [tas.field(pods, tas.group_name), length])
}
