# METADATA
# title: No allocated device is being evicted from
# description: >-
#   A NoExecute taint evicts a device's pods unless the allocation tolerates it with the effect NoExecute, and
#   then once the toleration's seconds have passed. Half a minute is allowed for clock skew.
# custom:
#   at: {cli: deny, node: warn, audit: warn}
package topokeeper.rules.dra_device_evicting

import data.topokeeper.lib.devices

deny contains msg if {
	some device in devices.allocated
	some taint in device.taints
	taint.effect == "NoExecute"
	tolerations := [toleration | some toleration in devices.matching(device, taint); toleration.effect == "NoExecute"]
	msg := sprintf(
		"device %s has the NoExecute taint %q, %s, so its pods are evicted; remove the taint, or recreate the claim with a toleration whose effect is NoExecute",
		[devices.name(device), taint.key, _cause(taint, tolerations)],
	)
}

_skew_seconds := 30

_cause(_, []) := "which its allocation does not tolerate"

_cause(taint, tolerations) := sprintf("tolerated for only %d s", [seconds]) if {
	every toleration in tolerations {
		toleration.tolerationSeconds
	}
	seconds := max([0, min([toleration.tolerationSeconds | some toleration in tolerations])])
	_passed(taint, seconds)
}

_passed(_, 0)

_passed(taint, seconds) if (time.now_ns() - time.parse_rfc3339_ns(taint.timeAdded)) / 1000000000 > seconds + _skew_seconds
