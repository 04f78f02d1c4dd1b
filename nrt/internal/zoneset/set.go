// Package zoneset finds sets of zones that hold enough of several resources,
// without listing the sets that there are.
//
// The problem is NP-hard for more than one resource, so a [Search] prunes by
// bounds and has a budget. Once that is spent, its answers mean nothing.
package zoneset

import (
	"iter"
	"math/bits"
)

// Max is the number of zones that a Set can hold, which is the kubelet's limit too.
const Max = 64

// Set has a bit for each zone. Of two sets of one size, the kubelet prefers the lower.
type Set uint64

// Of returns the set of the given zones.
func Of(zones ...int) Set {
	var s Set
	for _, z := range zones {
		s |= 1 << z
	}
	return s
}

// First returns the set of zones 0 to n-1.
func First(n int) Set { return 1<<n - 1 }

// Len returns the number of zones in s.
func (s Set) Len() int { return bits.OnesCount64(uint64(s)) }

// Has says whether zone is in s.
func (s Set) Has(zone int) bool { return s&Of(zone) != 0 }

// All yields the zones in ascending order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s; rest != 0 && yield(bits.TrailingZeros64(uint64(rest))); {
			rest &= rest - 1
		}
	}
}

func (s Set) highest() Set { return Of(bits.Len64(uint64(s)) - 1) }

func (s Set) lowest(n int) Set {
	rest := s
	for range n {
		rest &= rest - 1
	}
	return s &^ rest
}

// Lot is an amount that a set has if it includes any of Zones.
type Lot struct {
	Zones  Set
	Amount int64
}

// Need is met by the sets that have Want from among Lots.
type Need struct {
	Want int64
	Lots []Lot
}

// Touch is met by the sets that include any of zones.
func Touch(zones Set) Need { return Need{Want: 1, Lots: []Lot{{zones, 1}}} }

// Include is met by the sets that include all of zones.
func Include(zones Set) []Need {
	var needs []Need
	for z := range zones.All() {
		needs = append(needs, Touch(Of(z)))
	}
	return needs
}

// In returns how much s has.
func (n Need) In(s Set) int64 {
	var sum int64
	for _, lot := range n.Lots {
		if lot.Zones&s != 0 {
			sum += lot.Amount
		}
	}
	return sum
}

// own returns the amount that a set has through the one zone z and no other.
func (n Need) own(z Set) int64 {
	var sum int64
	for _, lot := range n.Lots {
		if lot.Zones == z {
			sum += lot.Amount
		}
	}
	return sum
}

// Family is every non-empty subset of Within that meets all Needs.
type Family struct {
	Within Set
	Needs  []Need
}

// Has says whether s belongs to f.
func (f Family) Has(s Set) bool {
	for _, n := range f.Needs {
		if n.In(s) < n.Want {
			return false
		}
	}
	return s != 0 && s&^f.Within == 0
}

// And returns the sets that belong to both f and g.
func (f Family) And(g Family) Family {
	return Family{f.Within & g.Within, append(f.Needs[:len(f.Needs):len(f.Needs)], g.Needs...)}
}
