package nrt

import (
	"cmp"
	"slices"
)

func accountMemory(zones []Zone, r *Reading, pods []Pod) {
	offerMemory(zones, r)

	// A block on several zones has no split of its own, so those are summed by group first.
	var groups []Block
	for _, pod := range pods {
		for _, container := range chargedContainers(pod) {
			for _, block := range container.Memory {
				if len(block.Zones) == 1 {
					chargeZone(zones[block.Zones[0]], block.Resource, block.Bytes)
					continue
				}
				i := slices.IndexFunc(groups, func(group Block) bool {
					return group.Resource == block.Resource && slices.Equal(group.Zones, block.Zones)
				})
				if i < 0 {
					groups = append(groups, block)
				} else {
					groups[i].Bytes += block.Bytes
				}
			}
		}
	}
	slices.SortFunc(groups, func(a, b Block) int {
		return cmp.Or(cmp.Compare(len(a.Zones), len(b.Zones)), slices.Compare(a.Zones, b.Zones))
	})
	for _, group := range groups {
		chargeGroup(zones, group, r.Checkpoints.Charged)
	}
}

// offerMemory enters memory and every hugepage size in every zone, with nothing taken.
func offerMemory(zones []Zone, r *Reading) {
	offered := r.Allocatable.GetMemory()
	// With the memory manager off the kubelet offers nothing, and enforces nothing.
	enter := func(zone Zone, name string, capacity, unmanaged int64) {
		if len(offered) > 0 {
			unmanaged = 0
		}
		zone.Resources[name] = Amount{Capacity: capacity, Allocatable: unmanaged, Available: unmanaged}
	}
	names := map[int64]string{}
	for _, zone := range r.Machine.Zones {
		for size := range zone.Hugepages {
			if names[size] == "" {
				names[size] = hugepagesName(size)
			}
		}
	}
	for i, zone := range r.Machine.Zones {
		ordinary := zone.Memory
		for size, name := range names {
			bytes := size * zone.Hugepages[size]
			enter(zones[i], name, bytes, bytes)
			ordinary -= bytes
		}
		enter(zones[i], memoryName, zone.Memory, max(ordinary, 0))
	}

	at := positionsOf(r.Machine)
	for _, block := range offered {
		if in := at.ofTopology(block.GetTopology()); len(in) > 0 {
			resources, bytes := zones[in[0]].Resources, max(int64(block.GetSize()), 0)
			capacity := max(resources[block.GetMemoryType()].Capacity, bytes)
			resources[block.GetMemoryType()] = Amount{Capacity: capacity, Allocatable: bytes, Available: bytes}
		}
	}
}

// chargedContainers returns only the pod's own allocation if it has one: its containers' are carved from it.
func chargedContainers(pod Pod) []Container {
	if len(pod.Containers) > 0 && pod.Containers[0].Name == "" && len(pod.Containers[0].Memory) > 0 {
		return pod.Containers[:1]
	}
	return pod.Containers
}

// chargeZone takes up to bytes from a zone, and returns what it took.
func chargeZone(zone Zone, name string, bytes int64) int64 {
	amount, ok := zone.Resources[name]
	if !ok {
		return 0
	}
	taken := max(min(bytes, amount.Available), 0)
	amount.Available -= taken
	zone.Resources[name] = amount
	return taken
}

// chargeGroup spreads a group's memory as the kubelet has. The kubelet both
// fills and frees zones in ascending order. So of the split in its checkpoint,
// which may still count finished pods, the part that stays is the highest.
func chargeGroup(zones []Zone, group Block, recorded map[int]map[string]int64) {
	left := group.Bytes
	for _, i := range slices.Backward(group.Zones) {
		amount := zones[i].Resources[group.Resource]
		share := recorded[zones[i].KernelID][group.Resource] - (amount.Allocatable - amount.Available)
		left -= chargeZone(zones[i], group.Resource, min(left, share))
	}
	for _, i := range group.Zones {
		left -= chargeZone(zones[i], group.Resource, left)
	}
}
