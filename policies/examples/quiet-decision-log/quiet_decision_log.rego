# Sends less to the decision-log sinks of --opa-config. The log on the node keeps everything.
package system.log

drop if {
	input.result.action == "allow"
	not input.result.void
	not input.result.cleared
}

mask contains "/input/node/annotations"

# A pod's annotations are free text, but Kueue's explain a topology finding.
# A mask's path cannot hold a key with a slash, so this replaces the whole object.
mask contains {"op": "upsert", "path": "/input/pod/annotations", "value": kept} if {
	annotations := input.input.pod.annotations
	kept := {key: value | some key, value in annotations; startswith(key, "kueue.x-k8s.io/")}
}
