package topokeeper.rules.tas_misplaced_annotation_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_misplaced_annotation

test_on_the_job if {
	got := tas_misplaced_annotation.warn with input as fixtures.workload({"kind": "Job", "metadata": _metadata}, {})
	got == {`metadata.annotations[kueue.x-k8s.io/podset-required-topology]: Kueue ignores it here; move it to spec.template.metadata.annotations`}
}

test_on_a_replicated_job if {
	got := tas_misplaced_annotation.warn with input as {
		"object": {"kind": "JobSet", "spec": {"replicatedJobs": [{}, {"template": {"metadata": _metadata}}]}},
		"podSets": [fixtures.pod_set(sprintf("spec.replicatedJobs[%d].template.spec.template", [i]), 1, {}) | some i in [0, 1]],
	}
	got == {`spec.replicatedJobs[1].template.metadata.annotations[kueue.x-k8s.io/podset-required-topology]: Kueue ignores it here; move it to spec.replicatedJobs[1].template.spec.template.metadata.annotations`}
}

test_on_a_train_job if {
	got := tas_misplaced_annotation.warn with input as {"object": {"kind": "TrainJob", "metadata": _metadata}}
	got == {`metadata.annotations[kueue.x-k8s.io/podset-required-topology]: Kueue ignores it here; move it to the annotations of a pod template, in spec.runtimePatches or in the runtime`}
}

test_as_a_label if {
	got := tas_misplaced_annotation.warn with input as {"podSets": [{"path": "", "labels": _metadata.annotations, "annotations": {}}]}
	got == {`metadata.labels[kueue.x-k8s.io/podset-required-topology]: Kueue ignores it as a label; make it an annotation`}
}

test_passes[name] if {
	some name, given in {
		"on the template too": fixtures.workload({"kind": "Job", "metadata": _metadata}, {"required-topology": "rack"}),
		"a Pod": fixtures.workload({"kind": "Pod", "metadata": _metadata}, {"required-topology": "rack"}),
		"not a workload": {"object": {"kind": "ConfigMap", "metadata": _metadata}},
	}
	tas_misplaced_annotation.warn == set() with input as given
}

_metadata := {"annotations": fixtures.annotations({"required-topology": "rack"})}
