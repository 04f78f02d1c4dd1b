// Package nrt accounts for a node's resources zone by zone, and publishes the
// account as a NodeResourceTopology.
//
// A zone has two numbers: the kernel's ID, which may have gaps, and its position
// in [Ledger.Zones]. A [Reading] has kernel IDs, and a [Ledger] has positions.
package nrt

import "strconv"

// Ledger says what each zone of a node has and who holds it, as the kubelet
// sees it. No exclude-list is applied. Nothing changes a Ledger once it is built.
type Ledger struct {
	Node    string  `json:"node"`
	Kubelet Kubelet `json:"kubelet"`
	Zones   []Zone  `json:"zones"`
	// Devices are those of device plugins that are healthy or in use, by resource and ID.
	Devices []Device `json:"devices,omitempty"`
	// Pods are the kubelet's active pods, by namespace and name.
	Pods []Pod `json:"pods,omitempty"`
	// Counted is the pods under the fingerprint, as sorted "namespace/name".
	Counted []string `json:"counted,omitempty"`
}

// Kubelet is the part of the kubelet's configuration that decides placement, with its defaults applied.
type Kubelet struct {
	TopologyPolicy  string            `json:"topologyManagerPolicy"`
	TopologyScope   string            `json:"topologyManagerScope"`
	TopologyOptions map[string]string `json:"topologyManagerPolicyOptions,omitempty"`
	CPUPolicy       string            `json:"cpuManagerPolicy"`
	CPUOptions      map[string]string `json:"cpuManagerPolicyOptions,omitempty"`
	MemoryPolicy    string            `json:"memoryManagerPolicy"`
	FeatureGates    map[string]bool   `json:"featureGates,omitempty"`
	// Version is the Node's kubeletVersion, such as "v1.32.3-eks-1". It is empty if unknown.
	Version string `json:"version,omitempty"`
	// Source is the URL or file that the configuration was read from.
	Source string `json:"source,omitempty"`
}

// Zone is one NUMA node's account. CPU lists are ascending.
type Zone struct {
	Name     string  `json:"name"`
	KernelID int     `json:"kernelID"`
	CPUs     []int   `json:"cpus,omitempty"`
	Cores    [][]int `json:"cores,omitempty"`
	Reserved []int   `json:"reserved,omitempty"`
	// Distances has an entry for each zone, which is 0 if unknown. It is empty if none is known.
	Distances []int `json:"distances"`
	// MemoryGroup is the positions of the zones that the memory manager has grouped
	// this one with, itself included. It is empty if no checkpoint says.
	MemoryGroup []int `json:"memoryGroup,omitempty"`
	// Resources has cpu, memory, each hugepage size and each device resource of this zone.
	Resources map[string]Amount `json:"resources"`
}

// Amount is a count of CPUs or devices, or a size in bytes.
// It holds that 0 <= Available <= Allocatable <= Capacity.
type Amount struct {
	Capacity    int64 `json:"capacity"`
	Allocatable int64 `json:"allocatable"`
	Available   int64 `json:"available"`
}

// Device is a device plugin's device.
type Device struct {
	Resource string `json:"resource"`
	ID       string `json:"id"`
	// Zones is empty if the plugin names no NUMA node, or only ones that do not exist.
	Zones []int `json:"zones,omitempty"`
	// ZoneMissing says that the plugin names only NUMA nodes that do not exist, such as -1.
	// The kubelet tries to align such a device, and never can.
	ZoneMissing bool `json:"zoneMissing,omitempty"`
	Unhealthy   bool `json:"unhealthy,omitempty"`
}

// Pod is a pod that the kubelet has admitted.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// UID is the kubelet's. It is empty if neither the API server nor a checkpoint gives it.
	UID string `json:"uid,omitempty"`
	// Admitting marks a pod that the kubelet lists, but has not yet given all that it asks for.
	Admitting bool `json:"admitting,omitempty"`
	// Containers may share holdings: an app container reuses what an init container had.
	// An allocation to the pod as a whole is a Container with no name.
	Containers []Container `json:"containers,omitempty"`
}

// Key returns "namespace/name".
func (p *Pod) Key() string { return p.Namespace + "/" + p.Name }

// Container is what the kubelet has set aside for one container.
type Container struct {
	Name string `json:"name"`
	// Init marks a plain init container, which only the kubelet's checkpoints list.
	Init bool `json:"init,omitempty"`
	// CPUs are exclusive and ascending. A container in the shared pool has none.
	CPUs []int `json:"cpus,omitempty"`
	// CPUsClaimed says that a DRA driver pinned the CPUs, and not the kubelet's CPU manager.
	CPUsClaimed bool     `json:"cpusClaimed,omitempty"`
	Memory      []Block  `json:"memory,omitempty"`
	Devices     []Device `json:"devices,omitempty"`
	// Claimed are the container's DRA devices.
	Claimed []Claimed `json:"claimed,omitempty"`
}

// Block is memory or hugepages pinned to one zone or a group of them.
type Block struct {
	Resource string `json:"resource"`
	Bytes    int64  `json:"bytes"`
	Zones    []int  `json:"zones"`
}

// Claimed names a device that a container has through a ResourceClaim in its namespace.
type Claimed struct {
	Claim  string `json:"claim"`
	Driver string `json:"driver"`
	Pool   string `json:"pool"`
	Device string `json:"device"`
}

// ZoneName returns the default name of the zone at a position in [Ledger.Zones].
// [Reading.KernelZoneNames] changes the names, so use [Zone.Name] where there is a Ledger.
func ZoneName(position int) string { return "node-" + strconv.Itoa(position) }
