package topokeeper.rules.exclusive_cpus_lost_test

import data.topokeeper.rules.exclusive_cpus_lost

messages(container) := got if {
	got := exclusive_cpus_lost.deny with input.container as container
}

test_reports_an_entitled_container_in_the_pool if {
	messages({"entitledCPUs": 4, "exclusive": false}) == {"the CPU manager has lost its 4 exclusive CPUs, so it runs in the shared pool; recreate the pod"}
}

test_passes_one_that_has_its_cpus if messages({"entitledCPUs": 4, "exclusive": true}) == set()

test_passes_one_that_is_owed_none if messages({"exclusive": false}) == set()

test_passes_when_exclusive_is_unknown if messages({"entitledCPUs": 4}) == set()
