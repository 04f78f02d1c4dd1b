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
		for _, block := range pod.pinnedMemory() {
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
	for position, zone := range r.Machine.Zones {
		ordinary := zone.Memory
		for size, name := range names {
			bytes := size * zone.Hugepages[size]
			enter(zones[position], name, bytes, bytes)
			ordinary -= bytes
		}
		enter(zones[position], memoryName, zone.Memory, max(ordinary, 0))
	}

	positions := positionsOf(r.Machine)
	for _, block := range offered {
		if in := positions.ofTopology(block.GetTopology()); len(in) > 0 {
			resources, bytes := zones[in[0]].Resources, max(int64(block.GetSize()), 0)
			capacity := max(resources[block.GetMemoryType()].Capacity, bytes)
			resources[block.GetMemoryType()] = Amount{Capacity: capacity, Allocatable: bytes, Available: bytes}
		}
	}
}

// pinnedMemory returns a pod's blocks. If the pod has a pool, that alone counts:
// its containers' blocks are parts of the pool, and they overlap.
func (p *Pod) pinnedMemory() []Block {
	var blocks []Block
	for _, c := range p.Containers {
		if c.Name == podPool && len(c.Memory) > 0 || len(p.Containers) == 1 {
			return c.Memory
		}
		blocks = append(blocks, c.Memory...)
	}
	return blocks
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
func chargeGroup(zones []Zone, group Block, chargedByKernelID map[int]map[string]int64) {
	left := group.Bytes
	for _, position := range slices.Backward(group.Zones) {
		amount := zones[position].Resources[group.Resource]
		share := chargedByKernelID[zones[position].KernelID][group.Resource] - (amount.Allocatable - amount.Available)
		left -= chargeZone(zones[position], group.Resource, min(left, share))
	}
	for _, position := range group.Zones {
		left -= chargeZone(zones[position], group.Resource, left)
	}
}
