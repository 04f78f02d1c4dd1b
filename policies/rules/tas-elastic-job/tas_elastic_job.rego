# METADATA
# title: Elastic Jobs are unconstrained
# description: >-
#   With its gate ElasticJobsViaWorkloadSlices on, Kueue refuses a required or preferred level on an elastic Job.
# custom:
#   at: {webhook: deny, cli: deny}
package topokeeper.rules.tas_elastic_job

import data.topokeeper.lib.tas

deny contains msg if {
	input.object.metadata.annotations["kueue.x-k8s.io/elastic-job"] == "true"
	input.object.kind == "Job"
	input.gates.ElasticJobsViaWorkloadSlices
	some pods in tas.annotated
	some key in [tas.required, tas.preferred]
	pods.annotations[key]
	msg := sprintf("%s: an elastic Job cannot ask for a level; use podset-unconstrained-topology", [tas.field(pods, key)])
}
