# METADATA
# title: A Guaranteed container with whole CPUs has them to itself
# description: |
#   The static CPU manager owes the container exclusive CPUs, but has no record of any, so the container
#   runs in the shared pool. The kubelet assigns CPUs only when it admits a pod: once it has lost the
#   record, the container stays in the pool however often it restarts.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.exclusive_cpus_lost

deny contains msg if {
	input.container.entitledCPUs > 0
	input.container.exclusive == false
	msg := sprintf(
		"the CPU manager has lost its %d exclusive CPUs, so it runs in the shared pool; recreate the pod",
		[input.container.entitledCPUs],
	)
}
