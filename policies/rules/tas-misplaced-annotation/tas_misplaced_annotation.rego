# METADATA
# title: Topology annotations are on the pod template
# description: >-
#   Kueue reads only the pod template's annotations. On the job's own metadata, on a job template, on a
#   wrapped object or among labels, the same keys do nothing.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.tas_misplaced_annotation

import data.topokeeper.lib.tas

warn contains msg if {
	_holds_pods
	some path, metadata in _outer
	some section in ["annotations", "labels"]
	some key, _ in metadata[section]
	key in tas.known
	msg := sprintf("%s.%s[%s]: Kueue ignores it here; move it to %s", [path, section, key, _home(path, key)])
}

warn contains msg if {
	some pods in input.podSets
	some key, _ in pods.labels
	key in tas.known
	not pods.annotations[key]
	msg := sprintf("%s.labels[%s]: Kueue ignores it as a label; make it an annotation", [tas.metadata(pods), key])
}

_holds_pods if input.podSets

# Its pod templates may all be in its runtime.
_holds_pods if input.object.kind == "TrainJob"

# The objects around the pod templates, by field path.
_holders[""] := input.object

_holders[sprintf("spec.components[%d].template", [i])] := component.template if {
	input.object.kind == "AppWrapper"
	some i, component in input.object.spec.components
}

_holders["spec.template"] := input.object.spec.template if input.object.kind in {"TrainingRuntime", "ClusterTrainingRuntime"}

_holders[sprintf("spec.runtimePatches[%d].trainingRuntimeSpec.template", [i])] := patch.trainingRuntimeSpec.template if {
	some i, patch in input.object.spec.runtimePatches
}

_outer[tas.within(path, "metadata")] := holder.metadata if {
	some path, holder in _holders
	not holder.kind == "Pod" # It is its own pod template.
	not _inherited(path)
}

_outer[tas.within(path, "spec.jobTemplate.metadata")] := holder.spec.jobTemplate.metadata if some path, holder in _holders

_outer[tas.within(path, sprintf("spec.replicatedJobs[%d].template.metadata", [i]))] := job.template.metadata if {
	some path, holder in _holders
	some i, job in holder.spec.replicatedJobs
}

# A TrainJob's spec.labels and spec.annotations go to its JobSet.
_outer["spec"] := input.object.spec if input.object.kind == "TrainJob"

# An owner's annotations are often copied to what it owns.
_inherited("") if tas.owned

_home(path, key) := concat("", [homes[0], ".annotations"]) if {
	input.object.kind != "TrainJob"
	homes := [home |
		some pods in input.podSets
		not pods.annotations[key]
		home := tas.metadata(pods)
		startswith(home, trim_suffix(path, "metadata"))
	]
}

_home(_, key) := "the annotations of a pod template, in spec.runtimePatches or in the runtime" if {
	input.object.kind == "TrainJob"
	count([pods | some pods in input.podSets; pods.annotations[key]]) == 0
}
