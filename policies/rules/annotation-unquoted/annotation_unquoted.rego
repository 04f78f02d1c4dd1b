# METADATA
# title: Annotation values are strings
# description: >-
#   YAML reads an unquoted 8080, true or yes as a number or a boolean, and the API server then refuses the
#   object. tas-annotation-value reports the same slip in topology annotations.
# custom:
#   at: {cli: deny}
package topokeeper.rules.annotation_unquoted

import data.topokeeper.lib.tas

deny contains _message({"path": ""}, key, json.marshal(value)) if {
	some key, value in input.object.metadata.annotations
	not is_string(value)
	value != null
	input.object.kind != "Pod" # A Pod is its own pod set.
}

deny contains _message(pods, key, pods.annotations[key]) if {
	some pods in input.podSets
	some key in pods.unquoted
	not key in tas.known
}

_message(pods, key, text) := sprintf("%s: the value is not a string; quote it: %q", [tas.field(object.remove(pods, {"requestPath"}), key), text])
