package query

import (
	"time"

	"github.com/topokeeper/topokeeper/policies/input"
)

// LocalityPath is the route at which an agent serves its [LocalityReport].
const LocalityPath = "/v1/locality"

// LocalityReport is where a node's containers run and keep their memory.
type LocalityReport struct {
	Time time.Time `json:"time"`
	// EBPF says which counters are missing, and why.
	EBPF  Source      `json:"ebpf"`
	Zones []ZoneUsage `json:"zones"`
	// Containers is sorted by namespace, pod and name.
	Containers []ContainerUsage `json:"containers"`
}

// ZoneUsage is the kernel's account of a zone.
type ZoneUsage struct {
	Name string `json:"name"`
	// Allocations holds the page counters of the zone's numastat.
	Allocations map[string]int64 `json:"allocations,omitempty"`
	Hugepages   []Hugepages      `json:"hugepages,omitempty"`
}

// Hugepages is a zone's hugepages of one size, in bytes.
type Hugepages struct {
	Resource string `json:"resource"`
	Free     int64  `json:"free"`
	// Missing is what the kubelet believes free and the kernel does not.
	// It is absent unless the kubelet accounts for hugepages by zone.
	Missing *int64 `json:"missing,omitempty"`
	// Unpinned names, as "namespace/name", the pods that use these hugepages without the kubelet having charged them to a zone.
	Unpinned []string `json:"unpinned,omitempty"`
}

// ContainerUsage is one container's counters. Each is absent if it cannot be had.
type ContainerUsage struct {
	Namespace string          `json:"namespace"`
	Pod       string          `json:"pod"`
	Name      string          `json:"name"`
	Locality  *input.Locality `json:"locality,omitempty"`
	// Cores is how many CPUs it has kept busy of late.
	Cores *float64 `json:"cores,omitempty"`
	// CPUSeconds and MemoryBytes are keyed by zone name.
	CPUSeconds    map[string]float64 `json:"cpuSeconds,omitempty"`
	MemoryBytes   map[string]int64   `json:"memoryBytes,omitempty"`
	Migrations    *uint64            `json:"migrations,omitempty"`
	LocalFaults   *uint64            `json:"localFaults,omitempty"`
	RemoteFaults  *uint64            `json:"remoteFaults,omitempty"`
	MigratedPages *uint64            `json:"migratedPages,omitempty"`
}
