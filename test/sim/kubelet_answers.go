package sim

import (
	"math/rand/v2"
	"slices"

	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

func inZone(zone int) *podresources.TopologyInfo {
	return &podresources.TopologyInfo{Nodes: []*podresources.NUMANode{{ID: int64(zone)}}}
}

func gpuEntry(id string) *podresources.ContainerDevices {
	return &podresources.ContainerDevices{ResourceName: GPU, DeviceIds: []string{id}, Topology: inZone(gpuZone(id))}
}

// listing has each container's CPUs in an order that varies with the number of pods. A real kubelet's varies with every call.
func listing(state State) *podresources.ListPodResourcesResponse {
	response := &podresources.ListPodResourcesResponse{}
	order := rand.New(rand.NewPCG(uint64(len(state.Pods)), 0))
	pods := state.Pods
	if state.ListsFinished {
		pods = slices.Concat(pods, state.Finished)
	}
	if state.Starting {
		return response
	}
	for _, pod := range pods {
		entry := &podresources.PodResources{Namespace: pod.Namespace, Name: pod.Name}
		for _, c := range pod.Containers {
			if c.Init {
				continue
			}
			container := &podresources.ContainerResources{Name: c.Name}
			if c.ClaimsCPUs {
				device := &podresources.ClaimResource{DriverName: "dra.cpu", PoolName: "node", DeviceName: "cpudevnuma0"}
				container.DynamicResources = []*podresources.DynamicResource{
					{ClaimNamespace: pod.Namespace, ClaimName: pod.Name + "-cpus", ClaimResources: []*podresources.ClaimResource{device}},
				}
			} else {
				for _, i := range order.Perm(len(c.CPUs)) {
					container.CpuIds = append(container.CpuIds, int64(c.CPUs[i]))
				}
			}
			if c.Memory > 0 {
				container.Memory = []*podresources.ContainerMemory{{MemoryType: "memory", Size: uint64(c.Memory), Topology: inZone(c.Zone)}}
			}
			for _, id := range c.GPUs {
				container.Devices = append(container.Devices, gpuEntry(id))
			}
			entry.Containers = append(entry.Containers, container)
		}
		response.PodResources = append(response.PodResources, entry)
	}
	return response
}

// AllocatableMemory returns the ordinary memory that pods can have in a zone.
func AllocatableMemory(zone int) int64 {
	if zone == 0 {
		return ZoneMemory - ZoneHugepages*2*Mi - ReservedMemory
	}
	return ZoneMemory - ZoneHugepages*2*Mi
}

func (s Shape) offer(state State) *podresources.AllocatableResourcesResponse {
	response := &podresources.AllocatableResourcesResponse{}
	if state.Starting {
		return response
	}
	for cpu := 1; cpu < s.Zones*s.CPUs && !state.NoCPUManager; cpu++ {
		response.CpuIds = append(response.CpuIds, int64(cpu))
	}
	for zone := range s.Zones {
		if !state.NoMemoryManager {
			response.Memory = append(response.Memory,
				&podresources.ContainerMemory{MemoryType: "memory", Size: uint64(AllocatableMemory(zone)), Topology: inZone(zone)},
				&podresources.ContainerMemory{MemoryType: "hugepages-2Mi", Size: ZoneHugepages * 2 * Mi, Topology: inZone(zone)})
		}
		for n := range s.GPUs {
			if id := GPUName(zone, n); !slices.Contains(state.Unhealthy, id) {
				response.Devices = append(response.Devices, gpuEntry(id))
			}
		}
	}
	return response
}

// sharedPool returns the CPUs that no pod has to itself.
func (s Shape) sharedPool(pods []Pod) []int {
	taken := make([]bool, s.Zones*s.CPUs)
	for _, pod := range pods {
		for _, c := range pod.Containers {
			for _, cpu := range c.CPUs {
				taken[cpu] = true
			}
		}
	}
	var pool []int
	for cpu := range taken {
		if !taken[cpu] {
			pool = append(pool, cpu)
		}
	}
	return pool
}
