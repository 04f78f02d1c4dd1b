# METADATA
# title: A topology request names a queue
# description: >-
#   Kueue ignores a job without a queue, and its topology request with it. Turn this rule off if namespaces have
#   a default LocalQueue, or Kueue runs with manageJobsWithoutQueueName.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.tas_no_queue

import data.topokeeper.lib.tas

warn contains msg if {
	some pods in tas.annotated
	not _queued(pods)
	not tas.owned
	not input.object.kind in {"PodTemplate", "TrainingRuntime", "ClusterTrainingRuntime"} # What uses these names the queue.
	tas.explicit(pods)
	not tas.admitted(pods)
	msg := sprintf("%s: topology is requested but no queue is named, so Kueue may ignore the request; %s", _advice)
}

_label := "kueue.x-k8s.io/queue-name"

_advice := ["spec", "set spec.queueName"] if {
	input.object.kind == "Workload"
} else := ["spec.jobTemplate.metadata.labels", concat(" ", ["add the label", _label])] if {
	input.object.kind == "CronJob"
} else := ["metadata.labels", concat(" ", ["add the label", _label])]

_queued(_) if {
	not input.object.kind in {"Workload", "CronJob"}
	input.object.metadata.labels[_label] != ""
}

_queued(_) if input.object.spec.jobTemplate.metadata.labels[_label] != ""

_queued(_) if input.object.spec.queueName != ""

# Kueue manages these kinds through their pods.
_queued(pods) if {
	input.object.kind in {"Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet"}
	pods.labels[_label] != ""
}
