package admit

import (
	"maps"
	"slices"

	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

func memoryOf(wants map[string]int64) map[string]int64 {
	memory := maps.Clone(wants)
	maps.DeleteFunc(memory, func(resource string, _ int64) bool { return !IsMemory(resource) })
	return memory
}

func (n Node) memoryNeed(resource string, want int64, account func(Zone) map[string]int64) zoneset.Need {
	need := zoneset.Need{Want: want}
	for i, z := range n.Zones {
		if amount := account(z)[resource]; amount > 0 {
			need.Lots = append(need.Lots, zoneset.Lot{Zones: zoneset.Of(i), Amount: amount})
		}
	}
	return need
}

// Barred returns those of zones whose pinned memory spans some other set. The
// memory manager offers a zone that holds memory only in the same company again.
func (n Node) Barred(zones zoneset.Set) zoneset.Set {
	var barred zoneset.Set
	for z := range zones.All() {
		if group := n.Zones[z].Group; group != 0 && group != zones {
			barred |= zoneset.Of(z)
		}
	}
	return barred
}

// memoryHints has a family for the zones that hold no memory yet, and one for each group that does.
func (r *Run) memoryHints(wants map[string]int64) hints {
	whole, fresh := zoneset.Family{Within: r.All()}, zoneset.Family{}
	for _, resource := range slices.Sorted(maps.Keys(wants)) {
		whole.Needs = append(whole.Needs, r.memoryNeed(resource, wants[resource], func(z Zone) map[string]int64 { return z.Allocatable }))
		fresh.Needs = append(fresh.Needs, r.memoryNeed(resource, wants[resource], func(z Zone) map[string]int64 { return z.Free }))
	}
	h := hints{width: r.width(whole)}
	var seen zoneset.Set
	for i, z := range r.Zones {
		if z.Group == 0 {
			fresh.Within |= zoneset.Of(i)
			continue
		}
		if seen.Has(i) || r.Barred(z.Group) != 0 {
			continue
		}
		seen |= z.Group
		if r.holds(z.Group, wants, true) {
			h.families = append(h.families, zoneset.Family{Within: z.Group, Needs: zoneset.Include(z.Group)})
		}
	}
	if fresh.Has(fresh.Within) {
		h.families = append(h.families, fresh)
	}
	return h
}

func (r *Run) holds(zones zoneset.Set, wants map[string]int64, reuse bool) bool {
	for resource, want := range wants {
		room := r.Room(resource, zones)
		if !reuse {
			room -= r.reusable[zones][resource]
		}
		if room < want {
			return false
		}
	}
	return true
}

// takeMemory uses the hint's zones if they have enough free, and else the narrowest hint that includes them.
func (r *Run) takeMemory(c Container, hint affinity) (zoneset.Set, *Failure) {
	wants := memoryOf(c.Wants)
	if len(wants) == 0 {
		return 0, nil
	}
	zones := hint.zones
	fail := func() (zoneset.Set, *Failure) {
		return 0, &Failure{Cause: NoMemory, Wants: wants, Widths: map[string]int{"memory": r.memoryHints(wants).width}}
	}
	if zones == 0 || !r.holds(zones, wants, false) {
		h := r.memoryHints(wants)
		zones = r.search.Narrowest(intersect(h.families, []zoneset.Family{{Within: r.All(), Needs: zoneset.Include(zones)}})...)
		if zones == 0 || hint.preferred && zones.Len() != h.width {
			return fail()
		}
	}
	if r.Since(ChecksMemoryGroups) && zones.Len() > 1 && r.Barred(zones) != 0 {
		return fail()
	}
	if r.reusable[zones] == nil {
		r.reusable[zones] = map[string]int64{}
	}
	reusable := r.reusable[zones]
	for resource, want := range wants {
		owed := max(0, want-reusable[resource])
		for z := range zones.All() {
			zone := &r.Zones[z]
			zone.Group = zones
			if part := min(owed, zone.Free[resource]); part > 0 {
				zone.Free[resource] -= part
				owed -= part
			}
		}
		if c.Kind == Init {
			reusable[resource] = max(reusable[resource], want)
		} else {
			reusable[resource] = max(0, reusable[resource]-want)
		}
	}
	return zones, nil
}
