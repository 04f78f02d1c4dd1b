# METADATA
# description: Kubernetes' syntax for label keys and values, and help with misspelled keys.
package topokeeper.lib.labels

key_syntax := "an optional DNS prefix and /, then 1 to 63 letters, digits, '-', '_' or '.'"

is_key(text) if {
	not contains(text, "/")
	_is_name(text)
}

is_key(text) if {
	[prefix, name] := split(text, "/")
	count(prefix) <= 253
	regex.match(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`, prefix)
	_is_name(name)
}

is_value("")

is_value(text) if _is_name(text)

_is_name(text) if {
	count(text) <= 63
	regex.match(`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`, text)
}

# METADATA
# description: The known name that a misspelled one most resembles, by the pairs of letters that they share.
closest(name, known) := max({[likeness, candidate] |
	pairs := _letter_pairs(name)
	some candidate in known
	others := _letter_pairs(candidate)
	likeness := count(pairs & others) / count(pairs | others)
})[1]

_letter_pairs(text) := {lower(substring(text, i, 2)) | some i in numbers.range(0, 63)}
