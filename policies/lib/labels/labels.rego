# METADATA
# description: Kubernetes' syntax for label keys and values.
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
