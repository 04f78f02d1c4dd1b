# METADATA
# title: Pod set groups are well formed
# description: >-
#   A group's name is not a number, and needs a required or preferred level. It excludes slices unless Kueue's
#   gate TASGroupedPodSetSlicing is on, as it is from 0.20. In a JobSet, LeaderWorkerSet, Ray object or MPIJob, a
#   group is two pod sets with the same mode, level and spreading, one of them a single pod.
# custom:
#   at: {webhook: deny, cli: deny, node: warn, audit: warn}
package topokeeper.rules.tas_group_name

import data.topokeeper.lib.tas

deny contains msg if {
	some pods in tas.annotated
	name := pods.annotations[tas.group_name]
	_is_uint64(name)
	msg := sprintf("%s: %q is a number; use a name such as \"group-%s\"", [tas.field(pods, tas.group_name), name, name])
}

deny contains msg if {
	some pods in tas.annotated
	pods.annotations[tas.group_name]
	not pods.partial
	count(_placement(pods)) == 0
	msg := sprintf(
		"%s: a group needs a level; add podset-required-topology or podset-preferred-topology",
		[tas.field(pods, tas.group_name)],
	)
}

deny contains msg if {
	input.gates.TASGroupedPodSetSlicing == false
	some pods in tas.annotated
	pods.annotations[tas.group_name]
	some key in [tas.slice_level, tas.slice_size, tas.constraints]
	pods.annotations[key]
	msg := sprintf(
		"%s: cannot be combined with %s; remove one of them, or enable Kueue's gate TASGroupedPodSetSlicing",
		[tas.field(pods, tas.group_name), tas.short(key)],
	)
}

deny contains msg if {
	input.podSets
	some id, members in _groups
	[_, name] := id
	group := sort(members)
	msg := sprintf("%s: group %q %s", [tas.field(group[0][1], tas.group_name), name, _problem([pods | some [_, pods] in group])])
}

# Kueue checks whole groups in these kinds only.
_groups[id] contains [i, pods] if {
	not tas.owned
	some i, pods in input.podSets
	id := [object.get(pods, "wrappedPath", ""), pods.annotations[tas.group_name]]
	pods in tas.annotated
	tas.kind(pods) in {"JobSet", "LeaderWorkerSet", "RayCluster", "RayJob", "RayService", "MPIJob"}
	count(_placement(pods)) > 0
}

_problem(members) := sprintf("has %d pod set(s); give its name to exactly two", [count(members)]) if {
	count(members) != 2
} else := "mixes modes or levels; give both pod sets the same one" if {
	_placement(members[0]) != _placement(members[1])
} else := "mixes kinds of spreading; give both pod sets the same podset-topology-spreading, or neither" if {
	input.gates.TASTopologySpreading
	_spreading(members[0]) != _spreading(members[1])
} else := sprintf("has %d and %d pods; make one pod set a single leader", [members[0].count, members[1].count]) if {
	members[0].count != 1
	members[1].count != 1
}

_placement(pods) := object.filter(pods.annotations, {tas.required, tas.preferred})

# Kueue compares what the two annotations mean, and not their text.
_spreading(pods) := {[rule.topologyKey, share, preferred] |
	some rule in tas.spreading_rules(pods)
	share := units.parse(sprintf("%v", [rule.maxShareAllowingPlacement]))
	preferred := object.get(rule, "enforcementMode", "") == "Preferred"
} if {
	pods.annotations[tas.spreading]
} else := "none"

# Compared as text, which is exact for any number of digits.
_is_uint64(text) if {
	regex.match(`^[0-9]+$`, text)
	digits := trim_left(text, "0")
	[count(digits), digits] <= [20, "18446744073709551615"]
}
