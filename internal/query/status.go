package query

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"

	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies"
)

// StatusPath is the route at which an agent serves its [Status].
const StatusPath = "/v1/status"

// The names of an agent's sources and outputs.
const (
	SourcePodResources  = "podresources"
	SourceKubeletConfig = "kubelet-config"
	SourceCheckpoints   = "checkpoints"
	SourceAPIServer     = "api-server"
	SourceNRI           = "nri"
	SourceCRI           = "cri"
	SourceEBPF          = "ebpf"
	SourcePolicy        = "policy"
	SourcePublisher     = "publisher"
	// SourceHardware is not OK when optional files in sysfs are odd. The agent works all the same.
	SourceHardware = "hardware"
)

// Status is all that an agent knows of its node at one moment.
type Status struct {
	Version string    `json:"version"`
	Time    time.Time `json:"time"`
	// Ledger has only the machine's own zones, and an empty Kubelet, while the kubelet has never been read.
	Ledger *nrt.Ledger `json:"ledger"`
	// Object is what the agent publishes, or would publish.
	Object       *v1alpha2.NodeResourceTopology `json:"object,omitempty"`
	Excluded     policies.Exclusions            `json:"excluded"`
	InformerMode string                         `json:"informerMode"`
	// FingerprintRule is the configuration's. It is empty from an agent that has no such key, and so follows master's rule.
	FingerprintRule string `json:"fingerprintRule,omitempty"`
	// KubeletRead is when the kubelet last listed its pods, or zero if it never has.
	KubeletRead time.Time `json:"kubeletRead,omitzero"`
	// PendingKubeletConfig says how the kubelet's file differs from what the kubelet started with, if it does.
	PendingKubeletConfig string `json:"pendingKubeletConfig,omitempty"`
	// ResourcesWithoutZone are the configuration's additions to the resources that have no NUMA node by nature.
	ResourcesWithoutZone []string `json:"resourcesWithoutZone,omitempty"`
	// Standby says that another agent on the node holds the lock, and publishes.
	Standby bool `json:"standby,omitempty"`
	// Denied are the containers of existing pods whose last creation was denied.
	Denied []Denial `json:"denied,omitempty"`
	// Containers are those that the runtime has created and not yet stopped.
	Containers []Container `json:"containers,omitempty"`
	// DRADevices are the devices in this node's ResourceSlices. Claim is "namespace/name" where one is in use.
	DRADevices []policies.Device `json:"draDevices,omitempty"`
	Sources    []Source          `json:"sources"`
	// Running holds the inputs of the running containers. Only a probe fills it.
	Running *ruleinput.Running `json:"-"`
}

// Source returns the state of the named source. It is the zero value if the agent has no such source.
func (s *Status) Source(name string) Source {
	for _, source := range s.Sources {
		if source.Name == name {
			return source
		}
	}
	return Source{}
}

// Fault says why the named source is not being read, or returns "" if it is.
func (s *Status) Fault(name string) string {
	if source := s.Source(name); source.Name != "" && !source.OK {
		return cmp.Or(source.Detail, "turned off")
	}
	return ""
}

// resourcesWithoutZone match the device plugins' resources that stand for a kernel feature, and not for hardware in a slot.
var resourcesWithoutZone = []string{
	"devices.kubevirt.io/*", "*.network.kubevirt.io/*", "*/fuse", "*/kvm", "*/tun", "sgx.intel.com/*", "smarter-devices/*",
}

// NeedsNoZone says that a device of this resource is no fault for naming no NUMA node:
// it has none by nature, or the operator has excluded the resource.
func (s *Status) NeedsNoZone(resource string) bool {
	return slices.Contains(s.Excluded.Resources, resource) ||
		slices.ContainsFunc(slices.Concat(resourcesWithoutZone, s.ResourcesWithoutZone), func(pattern string) bool {
			matched, _ := path.Match(pattern, resource) // A bad pattern matches nothing.
			return matched
		})
}

// Container is a container as audit rules see it, with its live cpuset.
type Container struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	// Live says that the cpuset and memory zones were read from the cgroup, not taken from the runtime.
	Live bool `json:"live"`
	policies.Container
}

// Denial is a container that rules keep from being created.
type Denial struct {
	Namespace string   `json:"namespace"`
	Pod       string   `json:"pod"`
	Container string   `json:"container"`
	Rules     []string `json:"rules"`
}

// Source is the state of one thing that the agent depends on.
type Source struct {
	Name string `json:"name"`
	OK   bool   `json:"ok"`
	// Off says that it was turned off by a flag.
	Off bool `json:"off,omitempty"`
	// Detail is the cause and remedy if it is not OK, and otherwise a note such as a version.
	Detail string `json:"detail,omitempty"`
}
