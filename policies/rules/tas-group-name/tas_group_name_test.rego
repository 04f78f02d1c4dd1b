package topokeeper.rules.tas_group_name_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_group_name

test_largest_number if {
	got := tas_group_name.deny with input as fixtures.job({"group-name": "018446744073709551615", "required-topology": "rack"})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-group-name]: "018446744073709551615" is a number; use a name such as "group-018446744073709551615"`}
}

test_without_level_and_with_slices if {
	got := tas_group_name.deny with input as fixtures.gated(fixtures.job({"group-name": "g", "slice-size": "2"}), {"TASGroupedPodSetSlicing": false})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-group-name]: a group needs a level; add podset-required-topology or podset-preferred-topology`, `spec.template.metadata.annotations[kueue.x-k8s.io/podset-group-name]: cannot be combined with podset-slice-size; remove one of them, or enable Kueue's gate TASGroupedPodSetSlicing`}
}

test_group_of_one if {
	got := tas_group_name.deny with input as _group("JobSet", [[1, "rack"]])
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-group-name]: group "g" has 1 pod set(s); give its name to exactly two`}
}

test_group_with_two_levels if {
	got := tas_group_name.deny with input as _group("MPIJob", [[1, "rack"], [4, "block"]])
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-group-name]: group "g" mixes modes or levels; give both pod sets the same one`}
}

test_group_without_leader if {
	got := tas_group_name.deny with input as _group("RayJob", [[2, "rack"], [4, "rack"]])
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-group-name]: group "g" has 2 and 4 pods; make one pod set a single leader`}
}

test_group_with_two_kinds_of_spreading if {
	mixed := json.patch(_group("JobSet", [[1, "rack"], [4, "rack"]]), [{"op": "add", "path": ["podSets", 0, "annotations", "kueue.x-k8s.io/podset-topology-spreading"], "value": "{}"}])
	got := tas_group_name.deny with input as fixtures.gated(mixed, {"TASTopologySpreading": true})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-group-name]: group "g" mixes kinds of spreading; give both pod sets the same podset-topology-spreading, or neither`}
	tas_group_name.deny == set() with input as mixed
}

test_spreading_is_compared_by_meaning[share] if {
	some share, denials in {"500m": 0, "0.25": 1}
	texts := [
		`{"rules": [{"topologyKey": "block", "maxShareAllowingPlacement": 0.5}]}`,
		json.marshal({"rules": [{"topologyKey": "block", "maxShareAllowingPlacement": share, "enforcementMode": "Required"}]}),
	]
	spread := json.patch(_group("JobSet", [[1, "rack"], [4, "rack"]]), [patch |
		some i, text in texts
		patch := {"op": "add", "path": ["podSets", i, "annotations", "kueue.x-k8s.io/podset-topology-spreading"], "value": text}
	])
	count(tas_group_name.deny) == denials with input as fixtures.gated(spread, {"TASTopologySpreading": true})
}

test_passes[name] if {
	some name, given in {
		"digits that overflow": fixtures.job({"group-name": "18446744073709551616", "required-topology": "rack"}),
		"with slices": fixtures.job(object.union(fixtures.slices("2"), {"group-name": "g", "required-topology": "block"})),
		"negative": fixtures.job({"group-name": "-1", "preferred-topology": "rack"}),
		"leader and workers": _group("LeaderWorkerSet", [[1, "rack"], [4, "rack"]]),
		"a Job sees only its own pod set": _group("Job", [[4, "rack"]]),
	}
	tas_group_name.deny == set() with input as given
}

_group(kind, members) := {
	"object": {"kind": kind},
	"podSets": [fixtures.pod_set("spec.template", pods, {"group-name": "g", "required-topology": level}) | some [pods, level] in members],
}
