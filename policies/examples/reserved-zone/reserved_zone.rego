# METADATA
# title: A reserved zone is for its owner
# description: |
#   A node label such as reserved.example.com/node-1=ran keeps a zone's exclusive CPUs for one
#   namespace. The kubelet does not read the label, so a denied pod has to be deleted to move.
# custom:
#   at: {node: deny, audit: warn}
package topokeeper.rules.reserved_zone

deny contains msg if {
	input.container.exclusive == true
	some zone in input.container.cpuZones
	owner := input.node.labels[concat("/", ["reserved.example.com", zone])]
	owner != input.pod.namespace
	msg := sprintf("its CPUs are in %s, which is reserved for the namespace %s; run it on another node", [zone, owner])
}
