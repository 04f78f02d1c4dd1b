package admit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

const (
	gpu   = "example.com/gpu"
	pages = "hugepages-2Mi"
)

func randomNode(r *rand.Rand, zones int) Node {
	n := Node{
		Minor:    31 + r.IntN(7),
		Policy:   []string{None, BestEffort, Restricted, SingleNode}[r.IntN(4)],
		PodScope: r.IntN(2) == 0, Closest: r.IntN(4) == 0, FullCores: r.IntN(6) == 0, Scatter: r.IntN(8) == 0,
	}
	busy := r.Float64() * 0.6
	state := func() State {
		if r.Float64() < busy {
			return Taken
		}
		return Free
	}
	for z := range zones {
		memory, huge := r.Int64N(3)*4+4, r.Int64N(3)*2
		zone := Zone{Allocatable: map[string]int64{"memory": memory, pages: huge}, Free: map[string]int64{"memory": memory, pages: huge}}
		for other := range zones {
			zone.Distances = append(zone.Distances, 10+min(z^other, 1)*(2+(z^other)/2%4*10))
		}
		n.Zones = append(n.Zones, zone)
		if z == 0 || r.IntN(6) > 0 {
			for range 2 + r.IntN(2) {
				core := len(n.Threads)
				n.Threads = append(n.Threads, Thread{z, core, state()}, Thread{z, core, state()})
			}
		}
		for range r.IntN(4) {
			d := Device{Resource: gpu, Zones: zoneset.Of(z), State: state()}
			switch r.IntN(16) {
			case 0:
				d.Zones = 0
			case 1:
				d.Zones |= zoneset.Of(r.IntN(zones))
			case 2:
				d.Zones, d.ZoneMissing = 0, true
			}
			n.Devices = append(n.Devices, d)
		}
	}
	n.Threads[0].State = Reserved
	for z := 0; z < zones; z++ {
		if state() == Free {
			continue
		}
		group := zoneset.First(1+r.IntN(2)*r.IntN(3)) << z & n.All()
		for member := range group.All() {
			zone := &n.Zones[member]
			zone.Group = group
			zone.Free["memory"] -= r.Int64N(zone.Free["memory"] + 1)
			zone.Free[pages] -= r.Int64N(zone.Free[pages] + 1)
			z = member
		}
	}
	return n
}

// randomPod asks for about scale zones' worth of each resource at most.
func randomPod(r *rand.Rand, scale int64) []Container {
	var containers []Container
	add := func(kind Kind) {
		size := 1 + r.Int64N(scale)*r.Int64N(2)
		c := Container{Name: fmt.Sprint("c", len(containers)), Kind: kind, Wants: map[string]int64{}}
		if r.IntN(5) > 0 {
			c.Wants[CPU] = 5*(size-1) + 1 + r.Int64N(4)
		}
		if r.IntN(3) == 0 {
			c.Wants[gpu] = 2*(size-1) + r.Int64N(3)
		}
		c.Wants["memory"] = 10*(size-1) + 1 + r.Int64N(5)
		if r.IntN(5) == 0 {
			c.Wants[pages] = r.Int64N(2*size + 1)
		}
		containers = append(containers, c)
	}
	for range r.IntN(2) * r.IntN(3) {
		add([]Kind{Init, Init, Sidecar}[r.IntN(3)])
	}
	for range 1 + r.IntN(2) {
		add(App)
	}
	if r.IntN(3) == 0 {
		for _, c := range containers {
			delete(c.Wants, "memory")
			delete(c.Wants, pages)
		}
	}
	return containers
}

func TestAdmitAgreesWithBruteForce(t *testing.T) {
	const cases = 20_000
	seen := map[string]int{}
	for seed := range uint64(cases) {
		r := rand.New(rand.NewPCG(seed, 0))
		node := randomNode(r, 1+r.IntN(6))
		pod := randomPod(r, 3)
		got, want := node.Admit(pod, &zoneset.Search{Steps: 1e6}), bruteForce(node, pod, r)
		differ := func(what string) {
			t.Fatalf("seed %d: %s differs\nnode %+v\npod %+v\ngot %+v %+v\nwant %+v", seed, what, node, pod, got, got.Failure, want)
		}
		switch {
		case got.Doubt != "":
			seen["doubt"]++
		case (got.Failure != nil) != want.rejected:
			differ("the verdict")
		case want.rejected:
			if got.Failure.Cause != want.cause {
				differ("the cause")
			}
			seen[fmt.Sprint("cause ", want.cause)]++
		default:
			for i, p := range got.Placements {
				// A preferred set may be given whole where the kubelet uses a part of it.
				if p.Zones != 0 && p.Zones != want.zones[i] && (!p.Aligned || want.zones[i]&^p.Zones != 0) || p.Aligned && !want.aligned[i] {
					differ("a placement")
				}
				seen[fmt.Sprint(node.Policy, " aligned=", p.Aligned, " wide=", p.Zones.Len() > 1)]++
			}
		}
	}
	t.Log(seen)
	for _, kind := range []string{
		"cause 0", "cause 1", "cause 2", "cause 3", "cause 4", "none aligned=false wide=true", "best-effort aligned=false wide=true",
		"restricted aligned=true wide=true", "single-numa-node aligned=true wide=false",
	} {
		if seen[kind] < 20 {
			t.Errorf("only %d cases of %q", seen[kind], kind)
		}
	}
	if seen["doubt"] > cases/25 {
		t.Errorf("no verdict in %d of %d cases", seen["doubt"], cases)
	}
}

// There are 17 billion sets of 34 zones, so a count of steps shows that they are not listed.
func TestThirtyFourZonesTakeFewSteps(t *testing.T) {
	const cases, budget = 1000, 20_000
	spent := map[string]int{}
	for seed := range uint64(cases) {
		r := rand.New(rand.NewPCG(seed, 1))
		node, search := randomNode(r, 34), zoneset.Search{Steps: budget}
		node.Closest = false
		if result := node.Admit(randomPod(r, 12), &search); search.Spent() {
			spent[node.Policy]++
			if result.Doubt == "" {
				t.Errorf("seed %d: a verdict from a search that was cut short", seed)
			}
		}
	}
	t.Log(spent)
	if spent[None]+spent[Restricted]+spent[SingleNode] > 0 || spent[BestEffort] > cases/100 {
		t.Errorf("cases that took over %d steps: %v", budget, spent)
	}
}

func TestPack(t *testing.T) {
	var n Node
	for cpu := range 12 {
		n.Threads = append(n.Threads, Thread{Zone: cpu / 6, Core: cpu &^ 1})
	}
	for name, tc := range map[string]struct{ pool, want []int }{
		"a whole zone comes first":               {[]int{1, 2, 3, 6, 7, 8, 9, 10, 11}, []int{1, 6, 7, 8, 9, 10, 11}},
		"whole cores come before single threads": {[]int{1, 2, 3, 4}, []int{2, 3}},
		"a lone thread comes before a free core": {[]int{0, 1, 3}, []int{3}},
		"the fuller zone comes first":            {[]int{0, 1, 2, 3, 8, 9}, []int{8, 9}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tc.want, slices.Sorted(slices.Values(n.pack(tc.pool, len(tc.want))))); diff != "" {
				t.Errorf("pack(%v) (-want +got):\n%s", tc.pool, diff)
			}
		})
	}
}
