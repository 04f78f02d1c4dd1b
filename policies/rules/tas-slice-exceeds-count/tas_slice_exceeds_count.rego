# METADATA
# title: A slice fits in its pod set
# description: >-
#   Kueue refuses a slice that is larger than the pod count. Pods, Deployments, StatefulSets and owned objects,
#   such as a JobSet's Jobs, are not judged.
# custom:
#   at: {webhook: deny, cli: deny}
package topokeeper.rules.tas_slice_exceeds_count

import data.topokeeper.lib.tas

deny contains msg if {
	some pods in tas.annotated
	tas.count_checked(pods)
	slice := tas.outer_slice(pods)
	slice.size > pods.count
	msg := sprintf(
		"%s: slice size %d exceeds the pod count %d; lower the size or run more pods",
		[tas.field(pods, slice.key), slice.size, pods.count],
	)
}
