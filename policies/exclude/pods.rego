package topokeeper.exclude

# The config's podExclude, with its patterns turned into regular expressions.
pods contains concat("/", [pod.namespace, pod.name]) if {
	some entry in data.topokeeper.config.podExclude
	some pod in input.pods
	regex.match(entry.namespace, pod.namespace)
	regex.match(entry.name, pod.name)
}
