# METADATA
# title: GPU containers ask for whole CPUs
# description: |
#   The kubelet pins a container beside its GPU only if it asks for a whole number of CPUs,
#   with limits equal to requests. Otherwise it runs in the shared pool, and nothing says so.
# custom:
#   at: {webhook: warn, cli: deny}
package topokeeper.rules.whole_cpus

# Wherever a workload keeps its pod templates, their containers are under this key.
containers contains container if {
	count(input.podSets) > 0
	walk(input.object.spec, [path, value])
	path[count(path) - 1] == "containers"
	some container in value
}

deny contains msg if {
	some container in containers
	container.resources.limits["nvidia.com/gpu"]
	not pinned(container.resources)
	msg := sprintf("container %q has a GPU but will not be pinned beside it; set its CPU request and limit to one whole number", [container.name])
}

pinned(resources) if {
	limit := quantity(resources.limits.cpu)
	limit == round(limit)
	quantity(object.get(resources, ["requests", "cpu"], limit)) == limit
}

quantity(value) := units.parse(sprintf("%v", [value]))
