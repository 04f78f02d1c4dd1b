# METADATA
# description: Which NUMA zones count as near one another.
package topokeeper.lib.zones

by_name[zone.name] := zone if some zone in input.node.zones

# METADATA
# description: |
#   The zones with the CPUs nearest to a zone: itself, unless it has only memory
#   or devices, as a GPU's own zone does. Undefined if that cannot be told.
homes(name) := {name} if {
	by_name[name].cpuCount > 0
} else := nearest if {
	distances := {other: distance |
		some other, distance in by_name[name].distances
		by_name[other].cpuCount > 0
	}
	least := min({distance | some distance in distances})
	nearest := {other | some other, distance in distances; distance == least}
}

# METADATA
# description: True if a zone is known to be away from every one of cpu_zones.
away(name, cpu_zones) if {
	not name in cpu_zones
	count(cpu_zones) > 0
	nearest := homes(name)
	every zone in cpu_zones {
		not zone in nearest
	}
}

# METADATA
# description: What to change on this node so that a container's CPUs, memory and devices end up together.
remedy(policies) := "have its ResourceClaim select the CPUs by their NUMA attribute, and recreate the pod" if {
	# Without the CPU manager, exclusive CPUs come from a DRA driver.
	input.node.cpuManagerPolicy == "none"
} else := "set the kubelet's topologyManagerScope to container, and recreate the pod" if {
	input.node.topologyManagerPolicy == "restricted"
	input.node.topologyManagerScope == "pod"
} else := "recreate the pod, so that the kubelet places it under its present policy" if {
	input.node.topologyManagerPolicy in {"restricted", "single-numa-node"}
} else := sprintf("set the kubelet's topologyManagerPolicy to %s, and recreate the pod", [policies])
