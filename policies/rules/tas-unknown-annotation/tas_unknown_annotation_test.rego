package topokeeper.rules.tas_unknown_annotation_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.tas_unknown_annotation

test_typo if {
	got := tas_unknown_annotation.warn with input as fixtures.job({"required-topolgy": "rack"})
	got == {`spec.template.metadata.annotations[kueue.x-k8s.io/podset-required-topolgy]: Kueue does not know the annotation kueue.x-k8s.io/podset-required-topolgy; the closest that it knows is kueue.x-k8s.io/podset-required-topology`}
}

test_wrong_prefix if {
	got := tas_unknown_annotation.warn with input as {"podSets": [{"path": "", "annotations": {"kueue.k8s.io/podset-slice-size": "2"}}]}
	got == {`metadata.annotations[kueue.k8s.io/podset-slice-size]: Kueue does not know the annotation kueue.k8s.io/podset-slice-size; the closest that it knows is kueue.x-k8s.io/podset-slice-size`}
}

test_passes[name] if {
	some name, given in {
		"spreading": fixtures.job({"topology-spreading": "{}"}),
		"another project's": {"podSets": [{"path": "", "annotations": {"example.com/podset-size": "2"}}]},
	}
	tas_unknown_annotation.warn == set() with input as given
}
