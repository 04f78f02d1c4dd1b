package topokeeper.rules.annotation_unquoted_test

import data.topokeeper.lib.fixtures_test as fixtures
import data.topokeeper.rules.annotation_unquoted

test_on_any_object if {
	got := annotation_unquoted.deny with input as {"object": {"kind": "Service", "metadata": {"annotations": {"port": 80, "empty": null, "text": "80"}}}}
	got == {`metadata.annotations[port]: the value is not a string; quote it: "80"`}
}

test_on_a_template if {
	got := annotation_unquoted.deny with input as {"podSets": [{"path": "spec.template", "annotations": {"scrape": "true"}, "unquoted": ["scrape"]}]}
	got == {`spec.template.metadata.annotations[scrape]: the value is not a string; quote it: "true"`}
}

test_passes[name] if {
	some name, given in {"left to tas-annotation-value": {"podSets": [object.union(fixtures.pod_set("", 1, fixtures.slices("4")), {"unquoted": ["kueue.x-k8s.io/podset-slice-size"]})]}}
	annotation_unquoted.deny == set() with input as given
}
