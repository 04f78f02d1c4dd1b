package zoneset

import (
	"math"
	"slices"
)

// Search is a budget of steps that its methods draw on. Each takes a union of
// families and returns the empty set if no member answers.
type Search struct{ Steps int }

// Spent says that a search was cut short.
func (s *Search) Spent() bool { return s.Steps < 0 }

func (s *Search) step() bool {
	s.Steps--
	return !s.Spent()
}

// Narrowest returns the lowest of the smallest members.
func (s *Search) Narrowest(families ...Family) Set {
	families = slices.DeleteFunc(slices.Clone(families), func(f Family) bool { return !f.Has(f.Within) })
	for size := 1; len(families) > 0 && !s.Spent(); size++ {
		if found := s.Lowest(size, families...); found != 0 {
			return found
		}
	}
	return 0
}

// Lowest returns the lowest member that has size zones.
func (s *Search) Lowest(size int, families ...Family) Set {
	var best Set
	for _, f := range families {
		if found := s.lowest(f, 0, f.Within, size); found != 0 && (best == 0 || found < best) {
			best = found
		}
	}
	return best
}

// lowest adds more zones from open to chosen. It leaves out the highest zone
// whenever it can. With one resource the bound is exact, so it never backtracks.
func (s *Search) lowest(f Family, chosen, open Set, more int) Set {
	if !s.step() || !f.reachable(chosen, open, more) {
		return 0
	}
	if more == 0 {
		return chosen
	}
	top := open.highest()
	if found := s.lowest(f, chosen, open&^top, more); found != 0 {
		return found
	}
	// Every answer has top. So it has each zone that is as good, or that zone could stand in for top.
	take := top
	for z := range open.All() {
		if !slices.ContainsFunc(f.Needs, func(n Need) bool { return n.own(Of(z)) < n.In(top) }) {
			take |= Of(z)
		}
	}
	return s.lowest(f, chosen|take, open&^take, more-take.Len())
}

// reachable is false only if no choice of more zones from open completes chosen.
func (f Family) reachable(chosen, open Set, more int) bool {
	if more < 0 || more > open.Len() || !f.Has(chosen|open) {
		return false
	}
	// The shares of what is lacking, summed over the needs, catch zones that are rich in one thing and poor in another.
	var shares [Max]float64
	lacking := 0
	for _, n := range f.Needs {
		lack := n.Want - n.In(chosen)
		if lack <= 0 {
			continue
		}
		lacking++
		var gains [Max]int64
		for _, lot := range n.Lots {
			if lot.Zones&chosen == 0 {
				for z := range (lot.Zones & open).All() {
					gains[z] += lot.Amount
				}
			}
		}
		for z := range open.All() {
			shares[z] += float64(min(gains[z], lack)) / float64(lack)
		}
		if sumOfLargest(gains[:], more) < lack {
			return false
		}
	}
	const rounding = 1e-9
	return sumOfLargest(shares[:], more) >= float64(lacking)-rounding
}

func sumOfLargest[T int64 | float64](values []T, n int) (sum T) {
	values = slices.DeleteFunc(values, func(v T) bool { return v == 0 })
	slices.Sort(values)
	for _, v := range values[max(0, len(values)-n):] {
		sum += v
	}
	return sum
}

// Closest returns the member of size zones with the least distance among them, and the lowest of equals.
func (s *Search) Closest(size int, distances [][]int, families ...Family) Set {
	var best Set
	least := int64(math.MaxInt64)
	var visit func(f Family, chosen, open Set, more int)
	visit = func(f Family, chosen, open Set, more int) {
		if !s.step() || !f.reachable(chosen, open, more) {
			return
		}
		bound := leastDistance(distances, chosen, open, more)
		switch {
		case bound > least || bound == least && chosen|open.lowest(more) >= best:
		case more == 0:
			best, least = chosen, bound
		default:
			top := open.highest()
			visit(f, chosen, open&^top, more)
			visit(f, chosen|top, open&^top, more-1)
		}
	}
	for _, f := range families {
		visit(f, 0, f.Within, size)
	}
	return best
}

// leastDistance bounds from below the sum of distances among chosen and more zones from open.
func leastDistance(distances [][]int, chosen, open Set, more int) int64 {
	sum := 0
	for a := range chosen.All() {
		for b := range chosen.All() {
			sum += distances[a][b]
		}
	}
	if more == 0 {
		return int64(sum)
	}
	costs := make([]int, 0, Max)
	for a := range open.All() {
		cost, nearest := distances[a][a], math.MaxInt32
		for b := range chosen.All() {
			cost += distances[a][b] + distances[b][a]
		}
		for b := range (open &^ Of(a)).All() {
			nearest = min(nearest, distances[a][b])
		}
		costs = append(costs, cost+(more-1)*nearest)
	}
	slices.Sort(costs)
	for _, cost := range costs[:more] {
		sum += cost
	}
	return int64(sum)
}
