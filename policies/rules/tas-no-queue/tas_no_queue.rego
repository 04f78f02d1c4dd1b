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
	not tas.queued(pods)
	not tas.owned
	not input.object.kind in {"PodTemplate", "TrainingRuntime", "ClusterTrainingRuntime"} # What uses these names the queue.
	tas.explicit(pods)
	not tas.admitted(pods)
	msg := sprintf("%s: topology is requested but no queue is named, so Kueue may ignore the request; %s", _advice)
}

_advice := ["spec", "set spec.queueName"] if {
	input.object.kind == "Workload"
} else := ["spec.jobTemplate.metadata.labels", concat(" ", ["add the label", tas.queue_label])] if {
	input.object.kind == "CronJob"
} else := ["metadata.labels", concat(" ", ["add the label", tas.queue_label])]
