package topokeeper.rules.tas_no_queue_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_no_queue

test_constraints_alone_are_a_request if {
	got := tas_no_queue.warn with input as fixtures.job(fixtures.layers([["rack", 4]]))
	got == {`metadata.labels: topology is requested but no queue is named, so Kueue may ignore the request; add the label kueue.x-k8s.io/queue-name`}
}

test_cron_job_labels_its_jobs if {
	got := tas_no_queue.warn with input as fixtures.workload({"kind": "CronJob", "metadata": _queued}, {"required-topology": "rack"})
	got == {`spec.jobTemplate.metadata.labels: topology is requested but no queue is named, so Kueue may ignore the request; add the label kueue.x-k8s.io/queue-name`}
}

test_workload if {
	got := tas_no_queue.warn with input as fixtures.workload({"kind": "Workload"}, {"required-topology": "rack"})
	got == {`spec: topology is requested but no queue is named, so Kueue may ignore the request; set spec.queueName`}
}

test_passes[name] if {
	some name, given in {
		"queued": fixtures.workload({"kind": "Job", "metadata": _queued}, {"required-topology": "rack"}),
		"queued CronJob": fixtures.workload({"kind": "CronJob", "spec": {"jobTemplate": {"metadata": _queued}}}, {"required-topology": "rack"}),
		"queued Workload": fixtures.workload({"kind": "Workload", "spec": {"queueName": "q"}}, {"required-topology": "rack"}),
		"queued pods": {"object": {"kind": "Deployment"}, "podSets": [object.union(fixtures.pod_set("spec.template", 1, {"required-topology": "rack"}), _queued)]},
		"owned": fixtures.workload({"kind": "Job", "metadata": {"ownerReferences": [{"kind": "JobSet"}]}}, {"required-topology": "rack"}),
		"a group name is no request": fixtures.job({"group-name": "g"}),
	}
	tas_no_queue.warn == set() with input as given
}

_queued := {"labels": {"kueue.x-k8s.io/queue-name": "q"}}
