package admit

import (
	"maps"
	"slices"

	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// hints is one resource's list of hints. Those of width zones are preferred.
type hints struct {
	families []zoneset.Family
	width    int
}

// affinity is the topology manager's choice. No zones means no preference.
type affinity struct {
	zones     zoneset.Set
	preferred bool
	// vague says that the kubelet may choose other zones.
	vague bool
}

// tieSteps is the budget for a choice among zones that would all serve.
const tieSteps = 20_000

// hintsFor returns the list of each resource that has a preference.
func (r *Run) hintsFor(wants map[string]int64) map[string]hints {
	lists := map[string]hints{}
	for resource, want := range wants {
		if !IsMemory(resource) {
			if h, ok := r.countedHints(resource, want); ok {
				lists[resource] = h
			}
		}
	}
	// With no hint at all the memory manager states no preference, and fails later.
	if memory := memoryOf(wants); len(memory) > 0 {
		if h := r.memoryHints(memory); len(h.families) > 0 {
			for resource := range memory {
				lists[resource] = h
			}
		}
	}
	return lists
}

// countedHints serves CPUs and devices. The preferred width comes from all
// that the machine has, reserved or in use, and not from what is free.
func (r *Run) countedHints(resource string, want int64) (hints, bool) {
	all := r.lots(resource, AnyState)
	if len(all) == 0 {
		// Devices on NUMA nodes that do not exist ask for alignment, and no set of zones gives it.
		h := hints{width: 1}
		if want == 0 && !r.Since(NarrowDeviceHints) {
			h.families = []zoneset.Family{{Within: r.All()}}
		}
		return h, r.ZoneMissing(resource, AnyState)
	}
	within := r.All()
	if resource == CPU || r.Since(NarrowDeviceHints) {
		within = 0
		for _, lot := range all {
			within |= lot.Zones
		}
	}
	h := hints{width: r.width(zoneset.Family{Within: within, Needs: []zoneset.Need{{Want: want, Lots: all}}})}
	family := zoneset.Family{Within: within, Needs: []zoneset.Need{{Want: want, Lots: r.lots(resource, State.usable)}}}
	for _, lot := range r.lots(resource, func(s State) bool { return s == Reusable }) {
		family.Needs = append(family.Needs, zoneset.Touch(lot.Zones))
	}
	if family.Has(within) && !r.ZoneMissing(resource, func(s State) bool { return s == Reusable }) {
		h.families = []zoneset.Family{family}
	}
	return h, true
}

func (r *Run) width(f zoneset.Family) int {
	if found := r.search.Narrowest(f); found != 0 {
		return found.Len()
	}
	return f.Within.Len()
}

// merge chooses zones for wants, and gives each resource's preferred width.
// A choice is preferred only if every resource prefers that very set.
func (r *Run) merge(wants map[string]int64, zonesMatter bool) (affinity, map[string]int) {
	lists := r.hintsFor(wants)
	if len(lists) == 0 {
		if r.Policy == SingleNode {
			return affinity{preferred: true}, nil
		}
		return affinity{zones: r.All(), preferred: true}, nil
	}
	widths := map[string]int{}
	common := []zoneset.Family{{Within: r.All()}}
	var unions [][]zoneset.Family
	for _, resource := range slices.Sorted(maps.Keys(lists)) {
		h := lists[resource]
		widths[resource] = h.width
		common = intersect(common, h.families)
		if len(h.families) > 0 {
			unions = append(unions, h.families)
		}
	}
	sizes := slices.Compact(slices.Sorted(maps.Values(widths)))
	if len(sizes) == 1 && (sizes[0] == 1 || r.Policy != SingleNode) {
		if zones := r.search.Lowest(sizes[0], common...); zones != 0 {
			return r.closest(zones, common), widths
		}
	}
	if r.Policy != BestEffort {
		return affinity{}, widths
	}
	if zonesMatter {
		return affinity{zones: r.compromise(unions)}, widths
	}
	return affinity{vague: true}, widths
}

func intersect(a, b []zoneset.Family) []zoneset.Family {
	var both []zoneset.Family
	for _, f := range a {
		for _, g := range b {
			if f.Within&g.Within != 0 {
				both = append(both, f.And(g))
			}
		}
	}
	return both
}

// closest applies prefer-closest-numa-nodes to a choice of which lowest is one answer.
func (r *Run) closest(lowest zoneset.Set, families []zoneset.Family) affinity {
	distances := r.distances()
	if distances == nil {
		return affinity{zones: lowest, preferred: true}
	}
	tie := zoneset.Search{Steps: tieSteps}
	zones := tie.Closest(lowest.Len(), distances, families...)
	if tie.Spent() {
		return affinity{zones: lowest, preferred: true, vague: true}
	}
	return affinity{zones: zones, preferred: true}
}

func (r *Run) distances() [][]int {
	if !r.Closest || r.Policy == SingleNode {
		return nil
	}
	var distances [][]int
	for _, z := range r.Zones {
		distances = append(distances, z.Distances)
	}
	return distances
}

// compromise is best-effort's choice when none is preferred: an intersection of
// hints that is as wide as the widest resource needs, or else as wide as can be.
func (r *Run) compromise(unions [][]zoneset.Family) zoneset.Set {
	widest := 0
	for _, families := range unions {
		widest = max(widest, r.search.Narrowest(families...).Len())
	}
	for size := widest; size > 0; size-- {
		if zones := r.search.Overlap(size, r.distances(), unions); zones != 0 {
			return zones
		}
	}
	return r.All()
}
