package topokeeper.rules.gpu_needs_team

deny contains "a pod with a GPU needs the label team; add it" if {
	count(input.container.devices) > 0
	not input.pod.labels.team
}
