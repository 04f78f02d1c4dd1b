// Package input defines what a rule sees and what it decides. It has only types, and links neither OPA nor SQLite.
//
// The JSON form of these types is what Rego reads and what the decision log holds. A value that is unknown is absent.
package input

// Point is where a rule is evaluated: the value of input.at.
type Point string

// The points of evaluation.
const (
	AtNode    Point = "node"
	AtAudit   Point = "audit"
	AtBind    Point = "bind"
	AtWebhook Point = "webhook"
	AtCLI     Point = "cli"
)

// Input is what a rule sees. The node and audit points fill Node, Pod and Container. The bind
// point fills Node, Pod and Placement. The webhook and the CLI fill the second group of fields.
type Input struct {
	At Point `json:"at"`

	// Node must not change once it has been evaluated: its converted form is cached by address.
	Node      *Node      `json:"node,omitempty"`
	Pod       *Pod       `json:"pod,omitempty"`
	Container *Container `json:"container,omitempty"`
	// Placement is absent when the guard cannot predict it.
	Placement *Placement `json:"placement,omitempty"`

	Object            map[string]any  `json:"object,omitempty"`
	OldObject         map[string]any  `json:"oldObject,omitempty"`
	Operation         string          `json:"operation,omitempty"`
	PodSets           []PodSet        `json:"podSets,omitempty"`
	Gates             map[string]bool `json:"gates,omitempty"`
	KubernetesVersion string          `json:"kubernetesVersion,omitempty"`
	Context           *Context        `json:"context,omitempty"`
}

// Node is the node that the agent runs on, or that a pod is being bound to. What comes from the Node object is
// absent until the API server has been reached.
type Node struct {
	Name          string            `json:"name"`
	Labels        map[string]string `json:"labels,omitempty"`
	Annotations   map[string]string `json:"annotations,omitempty"`
	Taints        []Taint           `json:"taints,omitempty"`
	Conditions    map[string]string `json:"conditions,omitempty"`
	Unschedulable bool              `json:"unschedulable"`
	// Allocatable holds quantities in one spelling, for units.parse.
	Allocatable map[string]string `json:"allocatable,omitempty"`

	TopologyManagerPolicy string `json:"topologyManagerPolicy,omitempty"`
	TopologyManagerScope  string `json:"topologyManagerScope,omitempty"`
	CPUManagerPolicy      string `json:"cpuManagerPolicy,omitempty"`
	MemoryManagerPolicy   string `json:"memoryManagerPolicy,omitempty"`

	Zones []Zone `json:"zones"`
}

// Taint is a taint on a node or a DRA device.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
	// TimeAdded is in RFC 3339 form.
	TimeAdded string `json:"timeAdded,omitempty"`
}

// Zone is a NUMA node. It holds nothing that changes as pods come and go.
type Zone struct {
	Name     string `json:"name"`
	KernelID int    `json:"kernelID"`
	// CPUCount is 0 in a zone that has only memory or devices.
	CPUCount int `json:"cpuCount"`
	// AllocatableCPUs leaves out the reserved ones.
	AllocatableCPUs int `json:"allocatableCPUs"`
	// Distances is keyed by zone name.
	Distances map[string]int `json:"distances"`
}

// Pod is the pod that is being bound, or whose container is being judged.
type Pod struct {
	Namespace   string            `json:"namespace"`
	Name        string            `json:"name"`
	UID         string            `json:"uid"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// QOS is Guaranteed, Burstable or BestEffort.
	QOS string `json:"qos,omitempty"`
	// NodeSelector is absent until the Pod object is known, and may then be empty.
	NodeSelector map[string]string `json:"nodeSelector,omitzero"`
	// Claims are the names of its ResourceClaims.
	Claims []string `json:"claims,omitzero"`
	// TAS is derived from Annotations by the engine.
	TAS *TAS `json:"tas,omitempty"`

	// These come from the Pod object, and are absent until it is known.
	ServiceAccount string `json:"serviceAccount,omitempty"`
	PriorityClass  string `json:"priorityClass,omitempty"`
	RuntimeClass   string `json:"runtimeClass,omitempty"`
	Owner          *Owner `json:"owner,omitempty"`
	// NamespaceLabels is absent until the Namespace object is known.
	NamespaceLabels map[string]string `json:"namespaceLabels,omitzero"`
}

// Owner is the object that controls a pod, such as its ReplicaSet or Job.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
}

// ContainerType says which of a pod's lists a container is in.
type ContainerType string

// The types of container. A sidecar is an init container whose restartPolicy is Always.
const (
	AppContainer       ContainerType = "app"
	InitContainer      ContainerType = "init"
	SidecarContainer   ContainerType = "sidecar"
	EphemeralContainer ContainerType = "ephemeral"
)

// Resources maps the names of a container's resources to quantities for units.parse.
// Neither map is nil: a container that asks for nothing has empty ones.
type Resources struct {
	Requests map[string]string `json:"requests"`
	Limits   map[string]string `json:"limits"`
}

// Container is a container as the runtime is about to create it, or as it runs.
type Container struct {
	Name  string `json:"name"`
	Image string `json:"image,omitempty"`
	// Type and Resources come from the Pod object, and are absent until it is known.
	Type      ContainerType `json:"type,omitempty"`
	Resources *Resources    `json:"resources,omitempty"`
	// CPUs is its cpuset, ascending; every CPU of the machine if it has none.
	CPUs     []int    `json:"cpus"`
	CPUZones []string `json:"cpuZones"`
	// CPUCounts says how many of CPUs are in each zone, by its name.
	CPUCounts map[string]int `json:"cpuCounts,omitempty"`
	// MemoryZones are the zones it may take memory from; all of them if it is not pinned.
	MemoryZones []string `json:"memoryZones"`
	// Exclusive says whether the kubelet gave it CPUs of its own. Absent when unknown.
	Exclusive *bool `json:"exclusive,omitempty"`
	// AssignedCPUs are those CPUs.
	AssignedCPUs []int `json:"assignedCPUs,omitempty"`
	// EntitledCPUs is how many exclusive CPUs the static CPU manager owes it, going by the Pod object.
	EntitledCPUs int `json:"entitledCPUs,omitempty"`
	// SharesCore says whether one of those CPUs is on a physical core that another pod may use too.
	// It is absent unless the container has exclusive CPUs.
	SharesCore *bool `json:"sharesCore,omitempty"`
	// PinnedMemory maps a zone's name to the quantities of memory and hugepages that the memory manager
	// assigned to the container there. It is absent when unknown, and empty when nothing is pinned.
	PinnedMemory map[string]map[string]string `json:"pinnedMemory,omitzero"`
	// Devices is absent when unknown, and empty when there are none.
	Devices []Device `json:"devices,omitzero"`
	// Overlaps lists the CPUs of its cpuset that are exclusive to another pod.
	Overlaps []Overlap `json:"overlaps,omitempty"`
	// Settled says that the CPU manager has had time to reconcile cpusets
	// since exclusive CPUs last changed hands.
	Settled bool `json:"settled"`
	// Locality is present in audits, where it could be measured.
	Locality *Locality `json:"locality,omitempty"`
}

// Overlap is a part of a cpuset that belongs to another container.
type Overlap struct {
	// Owner is "namespace/pod/container".
	Owner string `json:"owner"`
	CPUs  []int  `json:"cpus"`
}

// Device is a device of a container, from a device plugin or from DRA.
type Device struct {
	// Resource is a device plugin's resource name. It is absent for a DRA device.
	Resource string `json:"resource,omitempty"`
	// ID is the plugin's device ID, or the DRA device's name.
	ID string `json:"id"`
	// Zone is the first of Zones. Both are absent when unknown.
	Zone  string   `json:"zone,omitempty"`
	Zones []string `json:"zones,omitempty"`
	// PCIeRoot is the first of PCIeRoots.
	PCIeRoot  string   `json:"pcieRoot,omitempty"`
	PCIeRoots []string `json:"pcieRoots,omitempty"`

	Driver      string       `json:"driver,omitempty"`
	Pool        string       `json:"pool,omitempty"`
	Claim       string       `json:"claim,omitempty"`
	Taints      []Taint      `json:"taints,omitempty"`
	Tolerations []Toleration `json:"tolerations,omitzero"`
}

// Toleration is a toleration in a claim's allocation result.
type Toleration struct {
	Key               string `json:"key,omitempty"`
	Operator          string `json:"operator,omitempty"`
	Value             string `json:"value,omitempty"`
	Effect            string `json:"effect,omitempty"`
	TolerationSeconds *int64 `json:"tolerationSeconds,omitempty"`
}

// ExcludeInput is what the package topokeeper.exclude sees.
type ExcludeInput struct {
	Node *Node `json:"node"`
	// Resources are the names that would be published, sorted.
	Resources []string `json:"resources"`
	Pods      []Pod    `json:"pods"`
}
