package topokeeper.rules.whole_cpus_test

import data.topokeeper.rules.whole_cpus

messages(resources) := got if {
	template := {"spec": {"containers": [{"name": "train", "resources": resources}]}}
	got := whole_cpus.deny with input as {"object": {"spec": {"template": template}}, "podSets": [{"path": "spec.template"}]}
}

test_denies_a_fraction if {
	messages({"limits": {"nvidia.com/gpu": 1, "cpu": "1500m"}}) == {`container "train" has a GPU but will not be pinned beside it; set its CPU request and limit to one whole number`}
}

test_denies_a_request_below_the_limit if count(messages({"limits": {"nvidia.com/gpu": 1, "cpu": 4}, "requests": {"cpu": 2}})) == 1

test_denies_no_limit if count(messages({"limits": {"nvidia.com/gpu": 1}})) == 1

test_passes_whole_cpus_however_spelled if {
	messages({"limits": {"nvidia.com/gpu": 1, "cpu": 4}, "requests": {"cpu": "4000m"}}) == set()
	messages({"limits": {"nvidia.com/gpu": 1, "cpu": "4"}}) == set()
}

test_passes_a_container_without_a_gpu if messages({"limits": {"cpu": "500m"}}) == set()
