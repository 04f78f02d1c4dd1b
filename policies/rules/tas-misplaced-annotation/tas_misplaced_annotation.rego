# METADATA
# title: Topology annotations are on the pod template
# description: >-
#   Kueue reads only the pod template's annotations. On the job's own metadata, on a job template or among
#   labels, the same keys do nothing.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.tas_misplaced_annotation

import data.topokeeper.lib.tas

warn contains msg if {
	input.podSets
	some path, metadata in _outer
	some section in ["annotations", "labels"]
	some key, _ in metadata[section]
	key in tas.known
	homes := [tas.metadata(pods) | some pods in input.podSets; not pods.annotations[key]]
	msg := sprintf("%s.%s[%s]: Kueue ignores it here; move it to %s.annotations", [path, section, key, _nearest(homes, path)])
}

warn contains msg if {
	some pods in input.podSets
	some key, _ in pods.labels
	key in tas.known
	not pods.annotations[key]
	msg := sprintf("%s.labels[%s]: Kueue ignores it as a label; make it an annotation", [tas.metadata(pods), key])
}

# An owner's annotations are often copied to what it owns, and a Pod's are its own.
_outer["metadata"] := input.object.metadata if {
	input.object.kind != "Pod"
	not tas.owned
}

_outer["spec.jobTemplate.metadata"] := input.object.spec.jobTemplate.metadata

_outer[path] := job.template.metadata if {
	some i, job in input.object.spec.replicatedJobs
	path := sprintf("spec.replicatedJobs[%d].template.metadata", [i])
}

_nearest(homes, path) := [home | some home in homes; startswith(home, trim_suffix(path, "metadata"))][0]
