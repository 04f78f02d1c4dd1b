package snapshot

import (
	"maps"
	"slices"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/policies/input"
)

// cpuDriver is the name of dra-driver-cpu. The kubelet lists its claims but not their
// CPUs, which the driver chooses later and sets as the container's cpuset through NRI.
const cpuDriver = "dra.cpu"

// claimsCPUs goes by the kubelet's record of a container, which may be nil, and by its DRA devices.
func claimsCPUs(held *nrt.Container, devices []input.Device) bool {
	return held != nil && slices.ContainsFunc(held.Claimed, func(c nrt.Claimed) bool { return c.Driver == cpuDriver }) ||
		slices.ContainsFunc(devices, func(d input.Device) bool { return d.Driver == cpuDriver })
}

// ClaimedCPUs returns the value of [nrt.Reading.ClaimedCPUs] for the reading that follows s.
// A container that is between two runs keeps its CPUs, as it keeps its claim.
func (s *Snapshot) ClaimedCPUs(next *nrt.Reading, running func() []*containers.Container) map[string]map[string][]int {
	claimants := map[holder]bool{}
	claimed := map[string]map[string][]int{}
	for _, pod := range next.Listed {
		for _, container := range pod.GetContainers() {
			for _, claim := range container.GetDynamicResources() {
				for _, device := range claim.GetClaimResources() {
					if device.GetDriverName() == cpuDriver {
						claimants[holder{podKey{pod.GetNamespace(), pod.GetName()}, container.GetName()}] = true
					}
				}
			}
		}
	}
	if len(claimants) == 0 {
		return nil
	}
	for claimant := range claimants {
		if pod := s.pod(claimant.pod); pod != nil && s.Reading.ClaimedCPUs[pod.UID] != nil {
			claimed[pod.UID] = maps.Clone(s.Reading.ClaimedCPUs[pod.UID])
		}
	}
	for _, c := range running() {
		if !claimants[holder{podKey{c.Pod.Namespace, c.Pod.Name}, c.Name}] {
			continue
		}
		// A container with no cpuset was created while the driver was away, and has nothing to itself.
		if cpus := runtimeCpuset(c).CPUs; len(cpus) > 0 {
			if claimed[c.Pod.UID] == nil {
				claimed[c.Pod.UID] = map[string][]int{}
			}
			claimed[c.Pod.UID][c.Name] = cpus
		}
	}
	return claimed
}
