# METADATA
# title: Slices divide their pod set
# description: >-
#   Kueue accepts a slice size that does not divide the pod count, and may then leave the remaining pods gated.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.tas_slice_remainder

import data.topokeeper.lib.tas

warn contains msg if {
	some pods in tas.annotated
	tas.admitted_whole
	slice := tas.outer_slice(pods)
	rest := pods.count % slice.size
	rest > 0
	not _refused(slice.size, pods.count)
	msg := sprintf(
		"%s: slices of %d leave %d of %d pods over, which may stay gated; make the count a multiple of the size",
		[tas.field(pods, slice.key), slice.size, rest, pods.count],
	)
}

# tas-slice-exceeds-count reports these.
_refused(size, pod_count) if {
	size > pod_count
	input.object.kind != "StatefulSet"
}
