package system.log_test

import data.system.log

test_drops_only_plain_allows if {
	log.drop with input.result as {"action": "allow"}
	not log.drop with input.result as {"action": "warn"}
	not log.drop with input.result as {"action": "allow", "void": [{"rule": "slow"}]}
	not log.drop with input.result as {"action": "allow", "cleared": [{"rule": "cpuset-drift"}]}
}

test_masks_annotations_but_for_kueues if {
	got := log.mask with input.input.pod.annotations as {"example.com/owner": "x", "kueue.x-k8s.io/workload": "y"}
	got == {"/input/node/annotations", {"op": "upsert", "path": "/input/pod/annotations", "value": {"kueue.x-k8s.io/workload": "y"}}}
}
