package nrt

import (
	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/topokeeper/topokeeper/hardware"
)

// Reading is what the sources said at one moment. Its NUMA IDs are the kernel's.
type Reading struct {
	Node    string
	Machine hardware.Machine
	Kubelet Kubelet
	// Allocatable and Listed are the answers of the kubelet's podresources API.
	Allocatable *podresources.AllocatableResourcesResponse
	Listed      []*podresources.PodResources
	Checkpoints Checkpoints
	// Pods are the API server's pods on this node, by "namespace/name". Nil means that there is no cluster.
	Pods map[string]*corev1.Pod
	// ClaimedCPUs are the CPUs that a DRA driver has pinned, by pod UID and then by container name.
	ClaimedCPUs map[string]map[string][]int
	// KernelZoneNames numbers the zones' names by kernel ID, and not by position.
	KernelZoneNames bool
}

// Checkpoints is what the kubelet's state files hold. Any part may be missing.
// The files keep finished pods, and they alone show plain init containers.
type Checkpoints struct {
	// CPUs, Memory and Devices are keyed by pod UID, then by container name.
	// The name "" is a pod-level pool, which includes what the pod's containers have.
	CPUs    map[string]map[string][]int
	Memory  map[string]map[string][]Block
	Devices map[string]map[string][]Device
	// Charged is the bytes of each kind of memory that pods hold, by kernel ID.
	Charged map[int]map[string]int64
	// Groups gives, for each NUMA node that holds pinned memory, the nodes that the
	// memory manager has grouped it with, itself included. All are kernel IDs.
	Groups map[int][]int
}

// kernelID is the kernel's number for a NUMA node. Within this package, a zone
// that is a plain int is a position in [Ledger.Zones].
type kernelID int

// zonePositions is the one way from kernel IDs to positions.
type zonePositions map[kernelID]int

func positionsOf(machine hardware.Machine) zonePositions {
	p := make(zonePositions, len(machine.Zones))
	for position, zone := range machine.Zones {
		p[kernelID(zone.KernelID)] = position
	}
	return p
}

// ofKernelIDs returns ascending positions. It drops the IDs that name no zone, such as -1.
func (p zonePositions) ofKernelIDs(ids []int) []int {
	var positions []int
	for _, id := range ids {
		if position, ok := p[kernelID(id)]; ok {
			positions = append(positions, position)
		}
	}
	return sortedSet(positions)
}

func (p zonePositions) ofTopology(topology *podresources.TopologyInfo) []int {
	var ids []int
	for _, node := range topology.GetNodes() {
		ids = append(ids, int(node.GetID()))
	}
	return p.ofKernelIDs(ids)
}
