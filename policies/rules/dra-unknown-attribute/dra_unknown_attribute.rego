# METADATA
# title: Standard attributes are spelled as Kubernetes spells them
# description: >-
#   A device that lacks the attribute of a constraint is never chosen, so a misspelled name leaves the pod pending.
#   The rule reads constraints and CEL selectors. A standard attribute from a newer Kubernetes is reported too.
# custom:
#   at: {webhook: warn, cli: warn}
package topokeeper.rules.dra_unknown_attribute

import data.topokeeper.lib.dra
import data.topokeeper.lib.labels

_standard := {"resource.kubernetes.io/numaNode", "resource.kubernetes.io/pciBusID", "resource.kubernetes.io/pcieRoot"}

warn contains msg if {
	dra.spec_path
	some [field, name] in _named
	regex.match(`(?i)^(resources?\.)?(kubernetes|k8s)\.io/`, name)
	not name in _standard
	not name in {derived.name | some form in dra.forms(dra.sent); some derived in form.body.derivedAttributes}
	msg := sprintf(
		"%s: %.80q is not a standard attribute, so no device may have it; the closest standard one is %s",
		[field, name, labels.closest(name, _standard)],
	)
}

_named contains [concat(".", [entry.field, key]), entry.body[key]] if {
	some entry in dra.entries(input.object, "constraints")
	some key in ["matchAttribute", "distinctAttribute"]
}

# What a bracket follows is a method, such as exists.
_named contains [sprintf("%s.selectors[%d].cel.expression", [form.field, i]), concat("/", [match[1], match[2]])] if {
	some form in dra.forms(dra.sent)
	some i, selector in form.body.selectors
	some match in regex.find_all_string_submatch_n(`attributes\[["']([^"']+)["']\](?:\.\??|\[["'])(\w+)(\(?)`, selector.cel.expression, -1)
	match[3] == ""
}
