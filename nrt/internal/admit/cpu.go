package admit

import (
	"cmp"
	"slices"

	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// ThreadsPerCore is the kubelet's figure: the machine's average, rounded down.
func (n Node) ThreadsPerCore() int64 {
	cores := map[int]bool{}
	for _, t := range n.Threads {
		cores[t.Core] = true
	}
	return int64(max(1, len(n.Threads)/max(1, len(cores))))
}

// PhysicalCPUs counts as full-pcpus-only does: the free CPUs of the whole node that
// share no core with a reserved one. What an init container had is not among them.
func (n Node) PhysicalCPUs() int64 {
	reserved := map[int]bool{}
	for _, t := range n.Threads {
		if t.State == Reserved {
			reserved[t.Core] = true
		}
	}
	var count int64
	for _, t := range n.Threads {
		if t.State == Free && !reserved[t.Core] {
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
		var pool []int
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
	zoneOf := func(i int) int { return n.Threads[i].Zone }
	coreOf := func(i int) int { return n.Threads[i].Core }
	tally := func(threads []int, unit func(int) int) map[int]int {
		sizes := map[int]int{}
		for _, i := range threads {
			sizes[unit(i)]++
		}
		return sizes
	}
	every := make([]int, len(n.Threads))
	for i := range every {
		every[i] = i
	}
	var picked []int
	pool = slices.Clone(pool)
	for _, unit := range []func(int) int{zoneOf, coreOf, func(i int) int { return i }} {
		inZone, inCore := tally(pool, zoneOf), tally(pool, coreOf)
		slices.SortFunc(pool, func(a, b int) int {
			return cmp.Or(inZone[zoneOf(a)]-inZone[zoneOf(b)], zoneOf(a)-zoneOf(b), inCore[coreOf(a)]-inCore[coreOf(b)], coreOf(a)-coreOf(b), a-b)
		})
		whole, here := tally(every, unit), tally(pool, unit)
		var rest []int
		for len(pool) > 0 {
			size := here[unit(pool[0])]
			if size == whole[unit(pool[0])] && len(picked)+size <= count {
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
