package topokeeper.exclude_by_label_test

import data.topokeeper.exclude

on_node(strategy) := got if {
	got := exclude.resources with input.resources as ["cpu", "nvidia.com/gpu"]
		with input.node.labels as {"nvidia.com/gpu.sharing-strategy": strategy}
}

test_leaves_out_gpus_only_where_they_are_time_sliced if {
	on_node("time-slicing") == {"nvidia.com/gpu"}
	on_node("none") == set()
}

test_leaves_out_placeholders_only_in_their_namespace if {
	placeholder := {"app.kubernetes.io/component": "placeholder"}
	got := exclude.pods with input.pods as [
		{"namespace": "overprovisioning", "name": "spare-0", "labels": placeholder},
		{"namespace": "overprovisioning", "name": "scaler"},
		{"namespace": "team-a", "name": "spare-0", "labels": placeholder},
	]
	got == {"overprovisioning/spare-0"}
}
