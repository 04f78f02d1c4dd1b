package zoneset

import (
	"math"
	"slices"
)

// Overlap looks among the intersections of one member from each union, and
// returns the lowest that has size zones. Given distances, it returns the closest.
func (s *Search) Overlap(size int, distances [][]int, unions [][]Family) Set {
	o := overlap{search: s, distances: distances, least: math.MaxInt64}
	o.combine(size, ^Set(0), nil, unions)
	return o.best
}

type overlap struct {
	search    *Search
	distances [][]int
	best      Set
	least     int64
}

// combine picks one family from each union.
func (o *overlap) combine(size int, common Set, picked []Family, unions [][]Family) {
	if common.Len() < size {
		return
	}
	if len(unions) == 0 {
		o.trim(picked, 0, common, size)
		return
	}
	for _, f := range unions[0] {
		if f.Has(f.Within) {
			o.combine(size, common&f.Within, append(picked, f), unions[1:])
		}
	}
}

// trim starts from each family's largest member. A zone leaves the
// intersection when any one of them can do without it.
func (o *overlap) trim(members []Family, kept, open Set, more int) {
	if !o.search.step() || more > open.Len() {
		return
	}
	var bound int64
	if o.distances != nil {
		bound = leastDistance(o.distances, kept, open, more)
	}
	if bound > o.least || bound == o.least && kept|open.lowest(more) >= o.best {
		return
	}
	if open == 0 {
		o.best, o.least = kept, bound
		return
	}
	spare := 0
	for _, m := range members {
		spare += m.spare(open)
	}
	if spare < open.Len()-more {
		return
	}
	top := open.highest()
	from, to := 0, len(members)
	if i := slices.IndexFunc(members, func(m Family) bool { return m.ignores(top) }); i >= 0 {
		from, to = i, i+1
	}
	for i := from; i < to; i++ {
		if m := &members[i]; m.Has(m.Within &^ top) {
			m.Within &^= top
			o.trim(members, kept, open&^top, more)
			m.Within |= top
		}
	}
	if more > 0 {
		o.trim(members, kept|top, open&^top, more-1)
	}
}

func (f Family) ignores(zone Set) bool {
	return !slices.ContainsFunc(f.Needs, func(n Need) bool { return n.Want > 0 && n.In(zone) > 0 })
}

// spare bounds from above how many of the open zones f's largest member can lose.
func (f Family) spare(open Set) int {
	most := open.Len()
	for _, n := range f.Needs {
		losses := make([]int64, 0, Max)
		for z := range open.All() {
			losses = append(losses, n.own(Of(z)))
		}
		slices.Sort(losses)
		slack := n.In(f.Within) - n.Want
		for i, loss := range losses {
			if slack -= loss; slack < 0 {
				most = min(most, i)
				break
			}
		}
	}
	return most
}
