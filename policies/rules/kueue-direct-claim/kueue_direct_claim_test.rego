package topokeeper.rules.kueue_direct_claim_test

import data.topokeeper.rules.kueue_direct_claim

_job(labels, pods, on) := {
	"object": {"kind": "Job", "metadata": {"labels": labels}},
	"podSets": [object.union({"path": "spec.template"}, pods)],
	"gates": {"KueueDRAIntegration": on, "KueueDRARejectWorkloadsWhenDRADisabled": on},
}

_queue := {"kueue.x-k8s.io/queue-name": "q"}

test_direct_claim if {
	got := kueue_direct_claim.warn with input as _job(_queue, {"claims": ["gpu"]}, true)
	got == {`spec.template.spec.resourceClaims: Kueue does not admit a pod that names a ResourceClaim directly, as this one names "gpu"; use resourceClaimTemplateName`}
}

test_passes[name] if {
	some name, given in {
		"a template": _job(_queue, {"claimTemplates": ["gpu"]}, true),
		"no queue": _job({}, {"claims": ["gpu"]}, true),
		"Kueue ignores claims": _job(_queue, {"claims": ["gpu"]}, false),
	}
	kueue_direct_claim.warn == set() with input as given
}
