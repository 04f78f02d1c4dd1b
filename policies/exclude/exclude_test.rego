package topokeeper.exclude_test

import data.topokeeper.exclude

test_joins_the_entries_for_all_nodes_and_this_one if {
	lists := {"*": ["hugepages-2Mi"], "a": ["memory"], "b": ["cpu"]}
	got := exclude.resources with data.topokeeper.config.resourceExclude as lists with input.node.name as "a"
	got == {"hugepages-2Mi", "memory"}
}

test_a_pod_must_match_both_patterns if {
	got := exclude.pods with data.topokeeper.config.podExclude as [{"namespace": "^ci$", "name": "^job-.*$"}]
		with input.pods as [
			{"namespace": "ci", "name": "job-1"},
			{"namespace": "ci", "name": "cache"},
			{"namespace": "prod", "name": "job-1"},
		]
	got == {"ci/job-1"}
}
