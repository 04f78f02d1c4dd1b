package topokeeper.rules.gpu_needs_team_test

import data.topokeeper.rules.gpu_needs_team

test_allows_a_container_without_devices if {
	count(gpu_needs_team.deny) == 0 with input.container.devices as []
}

test_fails_so_that_the_report_has_every_field if {
	print("some output")
	false
}
