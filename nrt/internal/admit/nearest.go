package admit

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// Nearest returns the sets of zones that came closest to serving a failed request.
func (f *Failure) Nearest() []zoneset.Set {
	r := f.State
	if f.Cause != NoAffinity && f.Cause != NoMemory {
		return []zoneset.Set{r.All()}
	}
	var sets []zoneset.Set
	if width := slices.Min(slices.Collect(maps.Values(f.Widths))); width == 1 || r.Policy == SingleNode {
		sets = f.Singles()
	} else {
		sets = append(sets, f.fullest(r.All(), width))
		var fresh zoneset.Set
		for i, z := range r.Zones {
			if z.Group == 0 {
				fresh |= zoneset.Of(i)
			} else if z.Group.Len() == width {
				sets = append(sets, z.Group)
			}
		}
		if fresh.Len() >= width {
			sets = append(sets, f.fullest(fresh, width))
		}
	}
	// The node may have the memory, and only the rule against mixing groups stand in the way.
	if f.Cause == NoMemory && r.Policy != SingleNode && r.Barred(r.All()) != 0 && r.holds(r.All(), f.Wants, true) {
		sets = append(sets, r.All())
	}
	slices.Sort(sets)
	return slices.Compact(sets)
}

// Singles returns the zones that are equipped with the most of the wanted resources.
func (f *Failure) Singles() []zoneset.Set {
	var sets []zoneset.Set
	most := 0
	for z := range f.State.All().All() {
		has := 0
		for name := range f.Wants {
			if f.State.Size(name, zoneset.Of(z)) > 0 {
				has++
			}
		}
		if has > most {
			sets, most = nil, has
		}
		if has == most {
			sets = append(sets, zoneset.Of(z))
		}
	}
	return sets
}

// fullest greedily picks width zones from within that leave the least wanting.
func (f *Failure) fullest(within zoneset.Set, width int) zoneset.Set {
	var needs []zoneset.Need
	for _, name := range slices.Sorted(maps.Keys(f.Wants)) {
		need := zoneset.Need{Lots: f.State.lots(name, State.usable)}
		if IsMemory(name) {
			need = f.State.memoryNeed(name, 0, func(z Zone) map[string]int64 { return z.Free })
		}
		need.Want = max(1, f.Wants[name])
		needs = append(needs, need)
	}
	var chosen zoneset.Set
	for range width {
		var best zoneset.Set
		most := -1.0
		for z := range (within &^ chosen).All() {
			met := 0.0
			for _, need := range needs {
				met += min(1, float64(need.In(chosen|zoneset.Of(z)))/float64(need.Want))
			}
			if met > most {
				best, most = zoneset.Of(z), met
			}
		}
		chosen |= best
	}
	return chosen
}

// Room returns how much of a resource the step that failed could count on in zones.
func (f *Failure) Room(name string, zones zoneset.Set) int64 {
	r := f.State
	switch {
	case f.Cause == NoCores:
		return r.PhysicalCPUs()
	case f.Cause == Exhausted:
		return r.Room(name, zones) + r.Zoneless(name)
	case !IsMemory(name) && len(r.lots(name, AnyState)) == 0 && !r.ZoneMissing(name, AnyState):
		return r.Zoneless(name)
	default:
		return r.Room(name, zones)
	}
}

// Grain returns the step in which a request for a resource should change.
func (n Node) Grain(name string) int64 {
	if size, ok := strings.CutPrefix(name, "hugepages-"); ok {
		if q, err := resource.ParseQuantity(size); err == nil && q.Value() > 0 {
			return q.Value()
		}
	}
	switch {
	case IsMemory(name):
		return 1 << 20
	case name == CPU && n.FullCores:
		return n.ThreadsPerCore()
	default:
		return 1
	}
}

// Cut is a new request for one container.
type Cut struct {
	Container int
	Resource  string
	To        int64
}

// Cuts returns the next step towards a request that zones can serve, and false if there is none.
func (f *Failure) Cuts(containers []Container, zones zoneset.Set) ([]Cut, bool) {
	var cuts []Cut
	for _, name := range slices.Sorted(maps.Keys(f.Wants)) {
		grain := f.State.Grain(name)
		if f.Cause == PartCore {
			return []Cut{{f.Container, name, max(grain, f.Wants[name]/grain*grain)}}, true
		}
		excess := f.Wants[name] - f.Room(name, zones)
		if excess <= 0 {
			continue
		}
		i := f.Container
		if i < 0 {
			i = Heaviest(containers, name, grain)
		}
		now := containers[i].Wants[name]
		to := max(grain, (now-excess)/grain*grain)
		if to >= now {
			return nil, false
		}
		cuts = append(cuts, Cut{i, name, to})
	}
	return cuts, len(cuts) > 0
}

// Heaviest returns the largest container among those that decide the pod's total, or the largest of all if several tie for that.
func Heaviest(containers []Container, name string, grain int64) int {
	total := Total(containers, name)
	best, bestDecides := 0, false
	for i, c := range containers {
		less := slices.Clone(containers)
		less[i].Wants = map[string]int64{name: min(grain, c.Wants[name])}
		decides := Total(less, name) < total
		if decides && !bestDecides || decides == bestDecides && c.Wants[name] > containers[best].Wants[name] {
			best, bestDecides = i, decides
		}
	}
	return best
}
