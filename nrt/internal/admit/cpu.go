package admit

import (
	"cmp"
	"slices"

	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// ThreadsPerCore is the kubelet's figure: the machine's average, rounded down.
func (n Node) ThreadsPerCore() int64 {
	cores := 0
	for _, threads := range n.threadsByCore(AnyState) {
		cores += min(1, threads)
	}
	return int64(max(1, len(n.Threads)/max(1, cores)))
}

// threadsByCore counts the threads in some states. The index is [Thread.Core].
func (n Node) threadsByCore(counts func(State) bool) []int {
	threads := make([]int, len(n.Threads))
	for _, t := range n.Threads {
		if counts(t.State) {
			threads[t.Core]++
		}
	}
	return threads
}

// PhysicalCPUs counts as full-pcpus-only does: the free CPUs of the whole node that
// share no core with a reserved one. What an init container had is not among them.
func (n Node) PhysicalCPUs() int64 {
	reserved := n.threadsByCore(func(s State) bool { return s == Reserved })
	var count int64
	for _, t := range n.Threads {
		if t.State == Free && reserved[t.Core] == 0 {
			count++
		}
	}
	return count
}

// takeCPUs takes what it can from the aligned zones, and the rest from anywhere.
func (r *Run) takeCPUs(c Container, aligned zoneset.Set) (zoneset.Set, *Failure) {
	want := c.Wants[CPU]
	fail := func(cause Cause) (zoneset.Set, *Failure) {
		return 0, &Failure{Cause: cause, Wants: map[string]int64{CPU: want}}
	}
	switch {
	case want == 0:
		return 0, nil
	case r.FullCores && want%r.ThreadsPerCore() != 0:
		return fail(PartCore)
	case r.FullCores && want > r.PhysicalCPUs():
		return fail(NoCores)
	case want > r.Room(CPU, r.All()):
		return fail(Exhausted)
	}
	var used zoneset.Set
	left := int(want)
	for _, zones := range []zoneset.Set{aligned, r.All() &^ aligned} {
		if left == 0 {
			break
		}
		pool := make([]int, 0, len(r.Threads))
		var spanned zoneset.Set
		reusing := false
		for i, t := range r.Threads {
			if t.State.usable() && zones.Has(t.Zone) {
				pool = append(pool, i)
				spanned |= zoneset.Of(t.Zone)
				reusing = reusing || t.State == Reusable
			}
		}
		// Among three zones or more the order depends on sockets, which we do not know.
		if 0 < left && left < len(pool) && (spanned.Len() > 2 || r.Scatter && (spanned.Len() > 1 || reusing)) {
			r.guessed[CPU] = true
		}
		for _, i := range r.pack(pool, min(left, len(pool))) {
			r.Threads[i].State = c.after()
			used |= zoneset.Of(r.Threads[i].Zone)
			left--
		}
	}
	r.reused = r.reused || c.Kind == Init
	return used, nil
}

// pack picks count of the threads in pool: whole zones, then whole cores, then
// single threads, each time from the zone and the core with the fewest left.
func (n Node) pack(pool []int, count int) []int {
	if count == 0 {
		return nil
	}
	var wholeZones [zoneset.Max]int
	for _, t := range n.Threads {
		wholeZones[t.Zone]++
	}
	wholeCores, inCore := n.threadsByCore(AnyState), make([]int, len(n.Threads))
	picked := make([]int, 0, count)
	pool = slices.Clone(pool)
	for unit := zoneUnit; unit <= threadUnit && len(picked) < count; unit++ {
		var inZone [zoneset.Max]int
		clear(inCore)
		for _, i := range pool {
			inZone[n.Threads[i].Zone]++
			inCore[n.Threads[i].Core]++
		}
		slices.SortFunc(pool, func(i, j int) int {
			a, b := &n.Threads[i], &n.Threads[j]
			return cmp.Or(inZone[a.Zone]-inZone[b.Zone], a.Zone-b.Zone, inCore[a.Core]-inCore[b.Core], a.Core-b.Core, i-j)
		})
		rest := pool[:0]
		for len(pool) > 0 {
			size, whole := 1, 1
			switch first := n.Threads[pool[0]]; unit {
			case zoneUnit:
				size, whole = inZone[first.Zone], wholeZones[first.Zone]
			case coreUnit:
				size, whole = inCore[first.Core], wholeCores[first.Core]
			}
			if size == whole && len(picked)+size <= count {
				picked = append(picked, pool[:size]...)
			} else {
				rest = append(rest, pool[:size]...)
			}
			pool = pool[size:]
		}
		pool = rest
	}
	return picked
}

// The units in which CPUs are picked, in order.
const (
	zoneUnit = iota
	coreUnit
	threadUnit
)
