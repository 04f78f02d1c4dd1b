# METADATA
# title: No container unpins its pod
# description: >-
#   The kubelet pins CPUs only in a Guaranteed pod, so one container whose CPU or memory is not guaranteed unpins
#   all the others. A container counts as meant to be pinned if its requests equal its limits and it has four or
#   more whole CPUs, or any whole CPUs together with hugepages or a device. The rule cannot see the defaults of a
#   LimitRange, and leaves out pods with pod-level resources.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.pod_not_pinned

import data.topokeeper.lib.tas

warn contains msg if {
	some pods in input.podSets
	pods.containers[1]
	not pods.partial
	not pods.resources
	meant := [container.name | some container in pods.containers; _meant_to_be_pinned(pods, container)][0]
	some field, types in {"containers": {"app"}, "initContainers": {"init", "sidecar"}}
	some i, container in [container | some container in pods.containers; container.type in types]
	container.resources
	msg := sprintf(
		"%s[%d]: container %q %s, so the pod is Burstable and the CPUs of %q are not pinned; give it CPU and memory limits that equal its requests",
		[tas.within(pods.path, concat(".", ["spec", field])), i, container.name, _lack(container), meant],
	)
}

_meant_to_be_pinned(pods, container) if {
	container.type in {"app", "sidecar"}
	cpus := units.parse(container.resources.limits.cpu)
	cpus == round(cpus)
	not _lack(container)
	_sensitive(pods, container, cpus)
}

_sensitive(_, _, cpus) if cpus >= 4

_sensitive(pods, _, _) if pods.claims

_sensitive(pods, _, _) if pods.claimTemplates

_sensitive(_, container, _) if {
	some name, amount in container.resources.limits
	regex.match(`^hugepages-|/`, name)
	amount != "0"
}

_lack(container) := sprintf("has no %s limit", [concat(" or ", unlimited)]) if {
	unlimited := [name | some name in ["cpu", "memory"]; object.get(container.resources.limits, name, "0") == "0"]
	count(unlimited) > 0
} else := sprintf("requests less %s than its limit", [concat(" and ", unequal)]) if {
	unequal := [name |
		some name in ["cpu", "memory"]
		units.parse(container.resources.requests[name]) < units.parse(container.resources.limits[name])
	]
	count(unequal) > 0
}
