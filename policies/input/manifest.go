package input

// PodSet is one pod template in an object.
type PodSet struct {
	// Path is the template's field path, such as "spec.template". It is empty for a Pod.
	Path string `json:"path"`
	// Count is the number of pods as Kueue counts them. It is absent when the object does not say.
	Count       *int64            `json:"count,omitempty"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	// Unquoted lists the annotations that were not written as strings. Annotations has their JSON text.
	Unquoted []string `json:"unquoted,omitempty"`
	// RequestPath is the path of a Workload's topologyRequest, which Annotations then spells as annotations.
	RequestPath string `json:"requestPath,omitempty"`
	// AnnotationPaths gives the field path of each annotation that is not written in the template's metadata.
	AnnotationPaths map[string]string `json:"annotationPaths,omitempty"`
	// TAS is derived from Annotations by the engine.
	TAS *TAS `json:"tas,omitempty"`
	// Containers are the template's containers of every type. As in a pod, a missing request equals the limit.
	Containers []ContainerSpec `json:"containers,omitempty"`
	// Resources are the pod-level resources, if there are any.
	Resources *Resources `json:"resources,omitempty"`
	// Claims are the ResourceClaims that the template names, and ClaimTemplates its ResourceClaimTemplates.
	Claims         []string `json:"claims,omitempty"`
	ClaimTemplates []string `json:"claimTemplates,omitempty"`

	// WrappedKind and WrappedPath are those of the object in an AppWrapper that holds the template.
	WrappedKind string `json:"wrappedKind,omitempty"`
	WrappedPath string `json:"wrappedPath,omitempty"`
	// Partial marks half of a template: a training runtime's, or that of a TrainJob whose runtime is not known.
	Partial bool `json:"partial,omitempty"`
	// ByShape marks what looks like a pod template in a kind that is not known. A denial that rests on it becomes a warning.
	ByShape bool `json:"byShape,omitempty"`
}

// ContainerSpec is a container in a pod template. It has those fields of a [Container] that a manifest gives.
type ContainerSpec struct {
	Name      string        `json:"name"`
	Image     string        `json:"image,omitempty"`
	Type      ContainerType `json:"type,omitempty"`
	Resources *Resources    `json:"resources,omitempty"`
}

// Context holds the objects related to the one being judged.
type Context struct {
	// Topologies are Kueue's. They are given to objects that have topology annotations.
	Topologies []map[string]any `json:"topologies,omitempty"`
	// TopologyNames are given to a ResourceFlavor that names a Topology. They include that one if it is known.
	TopologyNames []string `json:"topologyNames,omitzero"`
	// TrainingRuntime is the spec of a TrainJob's runtime, without its containers' env, command and args.
	TrainingRuntime map[string]any `json:"trainingRuntime,omitempty"`
	// Devices are those allocated to a ResourceClaim. Only the CLI gives them.
	Devices []Device `json:"devices,omitempty"`
}

// TAS is present, if empty, wherever there is one of Kueue's podset annotations,
// so that a rule can pass over any other pod with a single look-up.
type TAS struct {
	// Constraints is the decoded podset-slice-required-topology-constraints.
	Constraints []Layer `json:"constraints,omitempty"`
	// ConstraintsError says why that annotation does not decode.
	ConstraintsError string `json:"constraintsError,omitempty"`
	// SpreadingError says why Kueue would refuse the value of podset-topology-spreading.
	SpreadingError string `json:"spreadingError,omitempty"`
}

// Layer is one of a pod set's slice constraints. It has the field types of Kueue's, and so decodes alike.
type Layer struct {
	Topology string `json:"topology"`
	Size     int32  `json:"size"`
}
