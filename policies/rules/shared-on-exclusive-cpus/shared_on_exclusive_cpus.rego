# METADATA
# title: Shared containers keep off exclusive CPUs
# description: |
#   A container of the shared pool can run on CPUs that are exclusive to another pod, and disturb it.
#   This is normal for some seconds after CPUs change hands, and is reported only once the CPU manager
#   has had time to shrink the pool.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.shared_on_exclusive_cpus

import data.topokeeper.lib.cpus

deny contains msg if {
	input.container.exclusive == false
	input.container.settled == true
	some overlap in input.container.overlaps
	msg := sprintf(
		"it can run on CPUs %s, which are exclusive to %s; look for failed cpuset updates in the kubelet's log, or for another manager of cpusets",
		[cpus.list(overlap.cpus), overlap.owner],
	)
}
