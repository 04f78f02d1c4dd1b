package topokeeper.rules.tas_elastic_job_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_elastic_job

test_required if {
	got := tas_elastic_job.deny with input as _elastic({"required-topology": "rack"}, true)
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-required-topology]: an elastic Job cannot ask for a level; use podset-unconstrained-topology`}
}

test_passes[name] if {
	some name, given in {
		"unconstrained": _elastic({"unconstrained-topology": "true"}, true),
		"gate off": _elastic({"required-topology": "rack"}, false),
	}
	tas_elastic_job.deny == set() with input as given
}

_elastic(short, gate) := object.union(fixtures.job(short), {
	"object": {"metadata": {"annotations": {"kueue.x-k8s.io/elastic-job": "true"}}},
	"gates": {"ElasticJobsViaWorkloadSlices": gate},
})
