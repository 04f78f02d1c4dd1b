package topokeeper.lib.cpus_test

import data.topokeeper.lib.cpus

test_joins_neighbours_into_ranges if {
	cpus.list([0, 1, 2, 3, 8, 10, 11]) == "0-3,8,10-11"
	cpus.list([5]) == "5"
	cpus.list([]) == ""
}
