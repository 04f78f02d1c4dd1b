# METADATA
# title: A pod's topology request was honored
# description: >-
#   A pod that asks for topology but lacks Kueue's marks was placed without it. So was an admitted pod with
#   slices but no mode, since Kueue adds the unconstrained mode when it assigns topology. Old pods in a rollout,
#   and Kueue before 0.14, are reported too.
# custom:
#   at: {node: warn, audit: warn}
package topokeeper.rules.tas_request_ignored

import data.topokeeper.lib.tas

warn contains msg if {
	input.pod.tas
	tas.explicit(input.pod)
	not tas.admitted(input.pod)
	msg := concat("", [
		"the pod asks for topology but Kueue did not admit it, so the request was ignored; ",
		"label its workload kueue.x-k8s.io/queue-name, and check that Kueue manages this kind and namespace",
	])
}

warn contains msg if {
	input.pod.tas
	tas.admitted(input.pod)
	tas.sliced(input.pod)
	count(tas.modes(input.pod)) == 0
	msg := concat("", [
		"Kueue admitted the pod without a topology assignment, so its slices were ignored; ",
		"upgrade Kueue to 0.17.8 or later, or add podset-required-topology, podset-preferred-topology or podset-unconstrained-topology",
	])
}
