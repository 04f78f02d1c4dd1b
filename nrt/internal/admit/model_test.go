package admit

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// model is the kubelet by brute force: it lists every set of zones and tries
// every combination of hints. Where the kubelet leaves a choice to chance, so
// does it. It shares only [Node.pack] with the code under test.
type model struct {
	Node
	random   *rand.Rand
	reusable map[zoneset.Set]map[string]int64
}

type listed struct {
	zones     zoneset.Set
	preferred bool
}

// outcome has the zones of each admitted container, and the cause if the next one failed.
type outcome struct {
	rejected bool
	cause    Cause
	zones    []zoneset.Set
	aligned  []bool
}

func bruteForce(n Node, containers []Container, random *rand.Rand) outcome {
	m := model{Node: n.Start(nil).Node, random: random, reusable: map[zoneset.Set]map[string]int64{}}
	var out outcome
	var best listed
	for i, c := range containers {
		switch {
		case m.Policy == None:
		case !m.PodScope:
			best = m.merge(c.Wants)
		case i == 0:
			best = m.merge(modelPodWants(containers))
		}
		if !best.preferred && (m.Policy == Restricted || m.Policy == SingleNode) {
			return outcome{rejected: true, cause: NoAffinity}
		}
		zones, cause, ok := m.allocate(c, best)
		if !ok {
			return outcome{rejected: true, cause: cause}
		}
		out.zones, out.aligned = append(out.zones, zones), append(out.aligned, best.preferred)
	}
	return out
}

func modelPodWants(containers []Container) map[string]int64 {
	sidecars, peak, apps := map[string]int64{}, map[string]int64{}, map[string]int64{}
	for _, c := range containers {
		for resource, want := range c.Wants {
			switch c.Kind {
			case Sidecar:
				sidecars[resource] += want
			case Init:
				peak[resource] = max(peak[resource], sidecars[resource]+want)
			case App:
				apps[resource] += want
			}
			if !IsMemory(resource) {
				apps[resource] += 0
			}
		}
	}
	for resource := range apps {
		apps[resource] = max(apps[resource]+sidecars[resource], peak[resource])
	}
	return apps
}

func (m *model) countedHints(resource string, want int64) []listed {
	units, within := slices.DeleteFunc(slices.Clone(m.Devices), func(d Device) bool { return d.Resource != resource }), m.All()
	if resource == CPU {
		within = 0
		for _, t := range m.Threads {
			units = append(units, Device{Zones: zoneset.Of(t.Zone), State: t.State})
			within |= zoneset.Of(t.Zone)
		}
	}
	if !slices.ContainsFunc(units, func(d Device) bool { return d.Zones != 0 || d.ZoneMissing }) {
		return []listed{{preferred: true}}
	}
	if m.Minor >= 36 {
		within = 0
		for _, u := range units {
			within |= u.Zones
		}
	}
	width := within.Len()
	var hints []listed
	for s := zoneset.Set(1); s <= within; s++ {
		if s&^within != 0 {
			continue
		}
		var all, usable int64
		stray := false
		for _, u := range units {
			if u.Zones&s == 0 {
				stray = stray || u.State == Reusable && (u.Zones != 0 || u.ZoneMissing)
				continue
			}
			all++
			if u.State == Free || u.State == Reusable {
				usable++
			}
		}
		if all >= want {
			width = min(width, s.Len())
		}
		if usable >= want && !stray {
			hints = append(hints, listed{zones: s})
		}
	}
	if len(hints) == 0 {
		return []listed{{}}
	}
	return prefer(hints, width)
}

func prefer(hints []listed, width int) []listed {
	for i := range hints {
		hints[i].preferred = hints[i].zones.Len() == width
	}
	return hints
}

func (m *model) sums(s zoneset.Set, resource string) (allocatable, free int64) {
	for z := range s.All() {
		allocatable, free = allocatable+m.Zones[z].Allocatable[resource], free+m.Zones[z].Free[resource]
	}
	return allocatable, free
}

func (m *model) mixes(s zoneset.Set) bool {
	return slices.ContainsFunc(slices.Collect(s.All()), func(z int) bool { return m.Zones[z].Group != 0 && m.Zones[z].Group != s })
}

func (m *model) memoryHints(wants map[string]int64) []listed {
	width := len(m.Zones)
	var hints []listed
	for s := zoneset.Set(1); s <= m.All(); s++ {
		large, enough := true, true
		for resource, want := range wants {
			allocatable, free := m.sums(s, resource)
			large, enough = large && allocatable >= want, enough && free+m.reusable[s][resource] >= want
		}
		if large {
			width = min(width, s.Len())
		}
		if large && enough && !m.mixes(s) {
			hints = append(hints, listed{zones: s})
		}
	}
	return prefer(hints, width)
}

func (m *model) merge(wants map[string]int64) listed {
	var lists [][]listed
	for _, resource := range slices.Sorted(maps.Keys(wants)) {
		if !IsMemory(resource) {
			lists = append(lists, m.countedHints(resource, wants[resource]))
		} else if hints := m.memoryHints(memoryOf(wants)); len(hints) > 0 {
			lists = append(lists, hints)
		}
	}
	// Combinations that agree so far behave alike from there on, so each is kept once.
	type partial struct {
		listed
		first zoneset.Set
	}
	merged := map[partial]bool{{listed: listed{m.All(), true}}: true}
	target := 0
	for _, list := range lists {
		narrowest := zoneset.Max
		next := map[partial]bool{}
		for _, h := range list {
			if m.Policy == SingleNode && (!h.preferred || h.zones.Len() > 1) {
				continue
			}
			narrowest = min(narrowest, h.zones.Len())
			for p := range merged {
				if h.zones != 0 {
					p.first = cmp.Or(p.first, h.zones)
					p.zones &= h.zones
				}
				p.preferred = p.preferred && h.preferred && (h.zones == 0 || h.zones == p.first)
				next[p] = true
			}
		}
		merged, target = next, max(target, narrowest)
	}
	rank := func(h listed) []int {
		distance := 0
		for a := range h.zones.All() {
			for b := range h.zones.All() {
				if m.Closest && m.Policy != SingleNode {
					distance += m.Zones[a].Distances[b]
				}
			}
		}
		switch size := h.zones.Len(); {
		case h.preferred:
			return []int{0, size, distance, int(h.zones)}
		case size <= target:
			return []int{1, -size, distance, int(h.zones)}
		default:
			return []int{2, size, distance, int(h.zones)}
		}
	}
	var best listed
	for p := range merged {
		if p.zones != 0 && (best.zones == 0 || slices.Compare(rank(p.listed), rank(best)) < 0) {
			best = p.listed
		}
	}
	best.zones = cmp.Or(best.zones, m.All())
	if m.Policy == SingleNode && best.zones == m.All() {
		best.zones = 0
	}
	return best
}

func (m *model) allocate(c Container, hint listed) (used zoneset.Set, cause Cause, ok bool) {
	for _, resource := range slices.Sorted(maps.Keys(c.Wants)) {
		if resource == CPU || IsMemory(resource) {
			continue
		}
		left := c.Wants[resource]
		taken := map[int]bool{}
		for _, eligible := range []func(Device) bool{
			func(d Device) bool { return d.State == Reusable },
			func(d Device) bool { return d.State == Free && d.Zones&hint.zones != 0 },
			func(d Device) bool { return d.State == Free },
		} {
			for _, i := range m.random.Perm(len(m.Devices)) {
				if d := &m.Devices[i]; left > 0 && d.Resource == resource && !taken[i] && eligible(*d) {
					d.State, taken[i] = c.after(), true
					used |= cmp.Or(d.Zones&hint.zones, d.Zones)
					left--
				}
			}
		}
		if left > 0 {
			return 0, Exhausted, false
		}
	}
	if left := int(c.Wants[CPU]); left > 0 {
		if m.FullCores && int64(left)%m.ThreadsPerCore() != 0 {
			return 0, PartCore, false
		}
		if m.FullCores && int64(left) > m.PhysicalCPUs() {
			return 0, NoCores, false
		}
		taken := map[int]bool{}
		for _, zones := range []zoneset.Set{hint.zones, m.All()} {
			var pool []int
			for _, i := range m.random.Perm(len(m.Threads)) {
				if t := m.Threads[i]; t.State.usable() && zones.Has(t.Zone) && !taken[i] {
					pool = append(pool, i)
				}
			}
			picks := pool[:min(left, len(pool))]
			if !m.Scatter {
				picks = m.pack(pool, len(picks))
			}
			for _, i := range picks {
				m.Threads[i].State, taken[i] = c.after(), true
				used |= zoneset.Of(m.Threads[i].Zone)
				left--
			}
		}
		if left > 0 {
			return 0, Exhausted, false
		}
	}
	zones, ok := m.allocateMemory(c, hint)
	return used | zones, NoMemory, ok
}

func (m *model) allocateMemory(c Container, hint listed) (zoneset.Set, bool) {
	wants := memoryOf(c.Wants)
	if len(wants) == 0 {
		return 0, true
	}
	widen := func() bool {
		hints := slices.DeleteFunc(m.memoryHints(wants), func(h listed) bool { return h.zones&hint.zones != hint.zones })
		if len(hints) == 0 {
			return false
		}
		wider := slices.MinFunc(hints, func(a, b listed) int { return a.zones.Len() - b.zones.Len() })
		ok := wider.preferred || !hint.preferred
		hint = wider
		return ok
	}
	if hint.zones == 0 && !widen() {
		return 0, false
	}
	for resource, want := range wants {
		if _, free := m.sums(hint.zones, resource); free < want && !widen() {
			return 0, false
		}
	}
	if m.Minor >= 32 && hint.zones.Len() > 1 && m.mixes(hint.zones) {
		return 0, false
	}
	if m.reusable[hint.zones] == nil {
		m.reusable[hint.zones] = map[string]int64{}
	}
	for resource, want := range wants {
		left := m.reusable[hint.zones][resource]
		for unit := left; unit < want; unit++ {
			for z := range hint.zones.All() {
				if m.Zones[z].Free[resource] > 0 {
					m.Zones[z].Free[resource]--
					break
				}
			}
		}
		m.reusable[hint.zones][resource] = max(0, left-want)
		if c.Kind == Init {
			m.reusable[hint.zones][resource] = max(left, want)
		}
	}
	for z := range hint.zones.All() {
		m.Zones[z].Group = hint.zones
	}
	return hint.zones, true
}
