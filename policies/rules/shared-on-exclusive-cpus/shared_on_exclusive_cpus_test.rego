package topokeeper.rules.shared_on_exclusive_cpus_test

import data.topokeeper.rules.shared_on_exclusive_cpus

messages(change) := got if {
	intruder := {"exclusive": false, "settled": true, "overlaps": [{"owner": "ran/du/l1", "cpus": [4, 5]}]}
	got := shared_on_exclusive_cpus.deny with input.container as object.union(intruder, change)
}

test_names_the_owner if {
	messages({}) == {"it can run on CPUs 4-5, which are exclusive to ran/du/l1; look for failed cpuset updates in the kubelet's log, or for another manager of cpusets"}
}

test_waits_for_the_cpu_manager if messages({"settled": false}) == set()

test_passes_the_shared_pool if messages({"overlaps": []}) == set()

test_leaves_a_pinned_container_to_cpuset_drift if messages({"exclusive": true}) == set()
