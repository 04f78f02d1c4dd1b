# METADATA
# description: CPU lists as Linux writes them.
package topokeeper.lib.cpus

# METADATA
# description: Writes ascending CPU numbers as ranges, such as "0-3,8".
list(numbers) := concat(",", ranges) if {
	members := {n | some n in numbers}
	firsts := [n | some n in numbers; not members[n - 1]]
	lasts := [n | some n in numbers; not members[n + 1]]
	ranges := [span(first, lasts[i]) | some i, first in firsts]
}

span(first, last) := sprintf("%d", [first]) if {
	first == last
} else := sprintf("%d-%d", [first, last])
