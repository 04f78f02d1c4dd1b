# METADATA
# title: Slices divide their pod set
# description: >-
#   Before 0.20, or with its gate TASPartialSlices off, Kueue accepts a slice size that does not divide the pod
#   count, and may then leave the remaining pods gated. With the gate on they form a smaller last slice, unless
#   the request has several layers.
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
	not _placed(pods)
	not _refused(pods, slice.size)
	msg := sprintf(
		"%s: slices of %d leave %d of %d pods over, which may stay gated; make the count a multiple of the size",
		[tas.field(pods, slice.key), slice.size, rest, pods.count],
	)
}

_placed(pods) if {
	input.gates.TASPartialSlices
	not pods.tas.constraints[1]
}

# tas-slice-exceeds-count and tas-constraints report these.
_refused(pods, size) if {
	tas.count_checked(pods)
	size > pods.count
}

_refused(pods, _) if {
	tas.count_checked(pods)
	input.gates.TASPartialSlices
}
