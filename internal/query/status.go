package query

import (
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"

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
	// Containers are those that the runtime has created and not yet stopped.
	Containers []Container `json:"containers,omitempty"`
	// DRADevices are the devices in this node's ResourceSlices. Claim is "namespace/name" where one is in use.
	DRADevices []policies.Device `json:"draDevices,omitempty"`
	Sources    []Source          `json:"sources"`
}

// Container is a container as audit rules see it, with its live cpuset.
type Container struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	// Live says that the cpuset and memory zones were read from the cgroup, not taken from the runtime.
	Live bool `json:"live"`
	policies.Container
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
