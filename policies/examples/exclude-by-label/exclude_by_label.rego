# Chooses exclusions by the labels of the node and of its pods.
package topokeeper.exclude

# A time-sliced GPU is advertised many times over, so its count in a zone means little.
resources contains name if {
	input.node.labels["nvidia.com/gpu.sharing-strategy"] == "time-slicing"
	some name in input.resources
	startswith(name, "nvidia.com/")
}

# A placeholder pod only holds room for others, so what it has should appear free.
# The namespace is checked too, because anyone can put a label on a pod.
pods contains concat("/", [pod.namespace, pod.name]) if {
	some pod in input.pods
	pod.namespace == "overprovisioning"
	pod.labels["app.kubernetes.io/component"] == "placeholder"
}
