# METADATA
# description: |
#   Kueue's topology-aware scheduling annotations. Functions take a pod set,
#   or on a node the pod: both have annotations, labels and tas.
package topokeeper.lib.tas

required := "kueue.x-k8s.io/podset-required-topology"

preferred := "kueue.x-k8s.io/podset-preferred-topology"

unconstrained := "kueue.x-k8s.io/podset-unconstrained-topology"

slice_level := "kueue.x-k8s.io/podset-slice-required-topology"

slice_size := "kueue.x-k8s.io/podset-slice-size"

constraints := "kueue.x-k8s.io/podset-slice-required-topology-constraints"

group_name := "kueue.x-k8s.io/podset-group-name"

spreading := "kueue.x-k8s.io/podset-topology-spreading"

known := {required, preferred, unconstrained, slice_level, slice_size, constraints, group_name, spreading}

true_values := {"1", "t", "T", "TRUE", "true", "True"}

false_values := {"0", "f", "F", "FALSE", "false", "False"}

# METADATA
# description: |
#   The pod sets, or the pod, that have any podset annotation. Most have none, and rules stop here.
#   While TopologyAwareScheduling is off Kueue checks none of them, so there are none.
annotated contains input.pod if input.pod.tas

annotated contains pods if {
	some pods in input.podSets
	pods.tas
	not input.gates.TopologyAwareScheduling == false
}

# METADATA
# description: Whether Kueue takes this for an explicit request. Constraints alone are one; a group name alone is not.
explicit(pods) if count(modes(pods)) > 0

explicit(pods) if sliced(pods)

modes(pods) := [key | some key in [required, preferred, unconstrained]; pods.annotations[key]]

sliced(pods) if {
	pods.annotations[slice_level]
	pods.annotations[slice_size]
}

sliced(pods) if {
	pods.annotations[constraints]
	not input.gates.TASMultiLayerTopology == false
}

# METADATA
# description: The requested levels, which should run from coarse to fine, each with the annotation that names it.
levels(pods) := array.concat(
	[{"key": key, "level": pods.annotations[key]} | some key in [required, preferred, slice_level]],
	[{"key": constraints, "level": layer.topology} | some layer in pods.tas.constraints],
)

# METADATA
# description: The rules of a valid spreading annotation. Without one there are none.
spreading_rules(pods) := [rule |
	not pods.tas.spreadingError
	some rule in json.unmarshal(pods.annotations[spreading]).rules
]

# METADATA
# description: A slice size as Go reads an int32, if it is at least 1.
parse_size(text) := size if {
	regex.match(`^\+?0*[1-9][0-9]{0,9}$`, text)
	size := to_number(trim_left(text, "+0"))
	size <= 2147483647
}

# METADATA
# description: The size of the outermost slice, and the annotation that sets it.
outer_slice(pods) := {"key": slice_size, "size": parse_size(pods.annotations[slice_size])} if {
	pods.annotations[slice_size]
} else := {"key": constraints, "size": pods.tas.constraints[0].size} if {
	pods.tas.constraints[0].size > 0
}

# METADATA
# description: Whether the object has an owner, which is then what Kueue admits.
owned if count(input.object.metadata.ownerReferences) > 0

# METADATA
# description: The kind of the object that holds a pod set. In an AppWrapper that is the wrapped object.
kind(pods) := pods.wrappedKind if {
	pods.wrappedKind
} else := input.object.kind

_one_by_one := {"Pod", "PodTemplate", "Deployment", "ReplicaSet", "ReplicationController", "DaemonSet"}

# METADATA
# description: Whether Kueue admits the object's pod sets whole. It admits a Deployment's pods one by one.
admitted_whole if {
	not owned
	not input.object.kind in _one_by_one
}

# METADATA
# description: Whether Kueue's webhook compares the slices of a pod set with its pod count.
count_checked(pods) if {
	admitted_whole
	not kind(pods) in _one_by_one
	kind(pods) != "StatefulSet"
}

queue_label := "kueue.x-k8s.io/queue-name"

# METADATA
# description: Whether the object names a queue, in a place where Kueue looks for one.
queued(_) if {
	not input.object.kind in {"Workload", "CronJob"}
	input.object.metadata.labels[queue_label] != ""
}

queued(_) if input.object.spec.jobTemplate.metadata.labels[queue_label] != ""

queued(_) if input.object.spec.queueName != ""

queued(pods) if {
	_managed_through_pods(pods)
	pods.labels[queue_label] != ""
}

_managed_through_pods(_) if input.object.kind in {"Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet"}

_managed_through_pods(pods) if pods.byShape

# METADATA
# description: Whether a pod has the marks that Kueue leaves on every pod that it admits.
admitted(pod) if pod.annotations["kueue.x-k8s.io/workload"]

admitted(pod) if pod.labels["kueue.x-k8s.io/podset"]

# METADATA
# description: The field path of an annotation. A message that starts with one is reported at that line.
field(pods, key) := pods.requestPath if {
	pods.requestPath
} else := pods.annotationPaths[key] if {
	pods.annotationPaths[key]
} else := concat("", [metadata(pods), ".annotations[", key, "]"])

metadata(pods) := within(object.get(pods, "path", ""), "metadata")

# METADATA
# description: The field path of name within the field at path, which is empty for the object itself.
within(path, name) := trim_prefix(concat(".", [path, name]), ".")

# METADATA
# description: An annotation's name without Kueue's prefix.
short(key) := trim_prefix(key, "kueue.x-k8s.io/")
