package nrt_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

// published returns a ledger's object as a client of the API server gets it.
func published(t testing.TB, reading *nrt.Reading, ledger *nrt.Ledger, terms nrt.Terms) *v1alpha2.NodeResourceTopology {
	t.Helper()
	built, _ := nrt.Build(reading, ledger, terms)
	data, err := json.Marshal(built)
	object := &v1alpha2.NodeResourceTopology{}
	if err := errors.Join(err, json.Unmarshal(data, object)); err != nil {
		t.Fatal(err)
	}
	return object
}

func roomOf(t testing.TB, ledger *nrt.Ledger) *nrt.Room {
	t.Helper()
	room, err := nrt.ReadRoom(published(t, &nrt.Reading{}, ledger, nrt.Terms{}))
	if err != nil {
		t.Fatal(err)
	}
	return room
}

// oddNode returns a node with random settings, memory groups, and devices that are unhealthy or in no, two or a missing zone.
func oddNode(r *rand.Rand, zones int) *nrt.Ledger {
	n := ledgertest.New("n", zones, 4, 3).Under([]string{"none", "best-effort", "restricted", "single-numa-node"}[r.IntN(4)], []string{"container", "pod"}[r.IntN(2)])
	n.Kubelet.Version = []string{"", "v1.31.4", "v1.32.3", "v1.34.1", "v1.37.0"}[r.IntN(5)]
	n.Kubelet.CPUOptions, n.Kubelet.TopologyOptions = map[string]string{}, map[string]string{}
	for _, change := range []func(){
		func() { n.Kubelet.CPUOptions["full-pcpus-only"] = "true" },
		func() { n.Kubelet.CPUOptions["distribute-cpus-across-numa"] = "true" },
		func() { n.Kubelet.TopologyOptions["prefer-closest-numa-nodes"] = "true" },
		func() { n.Kubelet.MemoryPolicy = "None" },
		func() { n.Devices[r.IntN(len(n.Devices))].Unhealthy = true },
		func() { n.Devices[r.IntN(len(n.Devices))].Zones = nil },
		func() { n.Devices[0].Zones, n.Devices[0].ZoneMissing = nil, true },
		func() { n.Devices[1].Zones = slices.Compact([]int{0, zones - 1}) },
		func() { n.Hold("ml/wide", 3, 70*ledgertest.Gi, 0, slices.Compact([]int{0, zones - 1})...) },
		func() { n.Zones[0].Distances[zones-1], n.Zones[zones-1].Distances[0] = 12, 12 },
	} {
		if r.IntN(4) == 0 {
			change()
		}
	}
	for i := range r.IntN(3 * zones) {
		if zone := r.IntN(zones); n.Zones[zone].Resources["memory"].Available > 30*ledgertest.Gi {
			n.Hold(fmt.Sprint("ml/p", i), r.IntN(4), (1+r.Int64N(30))*ledgertest.Gi, r.IntN(2), zone)
		}
	}
	if r.IntN(2) == 0 {
		numberSiblingsApart(n.Ledger)
	}
	return n.Ledger
}

// numberSiblingsApart renumbers the CPUs as most x86 machines do: the first thread of every core, then the second.
func numberSiblingsApart(l *nrt.Ledger) {
	cores := len(l.Zones) * len(l.Zones[0].Cores)
	renumber := func(cpus []int) {
		for i, cpu := range cpus {
			cpus[i] = cpu/2 + cpu%2*cores
		}
		slices.Sort(cpus)
	}
	for _, zone := range l.Zones {
		for _, cpus := range append([][]int{zone.CPUs, zone.Reserved}, zone.Cores...) {
			renumber(cpus)
		}
	}
	for _, pod := range l.Pods {
		renumber(pod.Containers[0].CPUs)
	}
}

func oddPod(r *rand.Rand) *corev1.Pod {
	var containers []string
	for _, name := range []string{"init", "sidecar", "a", "b"} {
		if name == "a" || r.IntN(3) == 0 {
			containers = append(containers, fmt.Sprintf("%s cpu=%d memory=%dGi nvidia.com/gpu=%d", name, 1+r.IntN(1+r.IntN(12)), 1+r.IntN(1+r.IntN(90)), r.IntN(1+r.IntN(5))))
		}
	}
	return ledgertest.Pod("ml/new", containers...)
}

func TestTheRoomGivesTheLedgersVerdict(t *testing.T) {
	verdicts := map[nrt.Verdict]int{}
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		ledger, pod := oddNode(r, 1+r.IntN(4)), oddPod(r)
		want, got := ledger.Fit(pod, nil), roomOf(t, ledger).Fit(pod, nil)
		verdicts[want.Verdict]++
		want.Move = nil
		for _, shortage := range [][]nrt.Shortage{want.Shortages, got.Shortages} {
			for i := range shortage {
				shortage[i].Holders = nil
			}
		}
		if diff := cmp.Diff(describeFit(want), describeFit(got)); diff != "" {
			t.Fatalf("seed %d (-ledger +room):\n%s", seed, diff)
		}
	}
	if verdicts[nrt.Fits] < 500 || verdicts[nrt.DoesNotFit] < 500 || verdicts[nrt.CannotTell] == 0 {
		t.Errorf("the cases are too one-sided to show agreement: %v", verdicts)
	}
}

func TestTheRoomGivesTheLedgersLargestPod(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 1))
		ledger := oddNode(r, 1+r.IntN(4))
		for _, room := range []*nrt.Room{roomOf(t, ledger), ledger.Room()} {
			for position, want := range ledger.Largest() {
				for name, amount := range want {
					if got := room.Largest()[position][name]; got != amount {
						t.Fatalf("seed %d: zone %d has room for %d %s, want %d", seed, position, got, name, amount)
					}
				}
			}
		}
	}
}

func TestPlaceLeavesWhatTheKubeletWould(t *testing.T) {
	first := roomOf(t, ledgertest.New("n", 2, 4, 2).Ledger)
	pod := ledgertest.Pod("ml/a", "init cpu=4 memory=1Gi", "main cpu=2 memory=2Gi nvidia.com/gpu=1")
	var zones []string
	room := first
	for {
		fit, after := room.Place(pod, nil)
		if after == nil {
			break
		}
		zones, room = append(zones, fit.Placements[1].Zones...), after
	}
	// The init container's four CPUs stay with each pod, and the first zone has two reserved.
	if want := []string{"node-0", "node-1", "node-1"}; !slices.Equal(zones, want) {
		t.Errorf("the pods went to %q, want %q", zones, want)
	}
	want := map[string]nrt.Amount{
		"cpu":          {Capacity: 8, Allocatable: 6, Available: 2},
		"memory":       {Capacity: 64 * ledgertest.Gi, Allocatable: 64 * ledgertest.Gi, Available: 62 * ledgertest.Gi},
		ledgertest.GPU: {Capacity: 2, Allocatable: 2, Available: 1},
	}
	if diff := cmp.Diff(want, room.Ledger().Zones[0].Resources); diff != "" {
		t.Errorf("the first zone (-want +got):\n%s", diff)
	}
	if free := first.Ledger().Zones[1].Resources[ledgertest.GPU].Available; free != 2 {
		t.Errorf("the first room has %d GPUs free in its second zone, want 2 still", free)
	}
}

// largeNode has 512 CPUs in 8 zones, 250 pods, three kinds of memory, and 8 GPUs and 64 NICs of each of some kinds in each zone.
func largeNode(kinds int) *nrt.Ledger {
	n := ledgertest.New("n", 8, 32, 8)
	n.Kubelet.Version, n.Kubelet.CPUOptions = "v1.34.1-eks-113cf36", map[string]string{"full-pcpus-only": "true"}
	n.Kubelet.FeatureGates = map[string]bool{}
	for position, zone := range n.Zones {
		for _, name := range []string{"hugepages-2Mi", "hugepages-1Gi"} {
			zone.Resources[name] = nrt.Amount{Capacity: 128 * ledgertest.Gi, Allocatable: 128 * ledgertest.Gi, Available: 100 * ledgertest.Gi}
		}
		for i := range 64 * kinds {
			n.Devices = append(n.Devices, nrt.Device{Resource: fmt.Sprint("openshift.io/sriov_netdevice_", i%kinds), ID: fmt.Sprint(position, "-", i), Zones: []int{position}})
		}
	}
	for i := range 250 {
		n.Hold(fmt.Sprint("ml/p", i), 2, ledgertest.Gi, i%2, i%8)
		n.Kubelet.FeatureGates[fmt.Sprint("Unrelated", i)] = true
	}
	return n.Ledger
}

func TestTheRoomStaysWithinItsSize(t *testing.T) {
	for kinds, want := range map[int]nrt.Verdict{4: nrt.Fits, 40: nrt.CannotTell} {
		object := published(t, &nrt.Reading{}, largeNode(kinds), nrt.Terms{})
		text := object.Annotations[nrt.RoomAnnotation]
		room, err := nrt.ReadRoom(object)
		if err != nil {
			t.Fatal(err)
		}
		t.Logf("%d kinds of NIC: %d bytes", kinds, len(text))
		if fit := room.Fit(ledgertest.Pod("ml/new", "main cpu=2 memory=1Gi"), nil); fit.Verdict != want || len(text) > 4096 {
			t.Errorf("with %d kinds of NIC the room has %d bytes and says %q (%s), want at most 4096 and %q", kinds, len(text), fit.Verdict, fit.Why, want)
		}
		if strings.Contains(text, "ml/") {
			t.Errorf("the room names a pod: %s", text)
		}
	}
}

func TestTheRoomAccountsForAdmittedHolders(t *testing.T) {
	n := ledgertest.New("n", 2, 4, 2).Hold("ml/cpus", 2, 0, 0, 0).Hold("ml/gpu", 0, 0, 1, 0).Hold("ml/nothing", 0, 0, 0, 0).
		Hold("ml/admitting", 2, 0, 0, 1).Hold("ml/unmirrored", 2, 0, 0, 1).Hold("ml/replaced", 2, 0, 0, 1)
	n.Pods[0].Admitting = true
	reading := &nrt.Reading{Pods: map[string]*corev1.Pod{"ml/replaced": ledgertest.Pod("ml/successor")}}
	for _, key := range []string{"ml/cpus", "ml/gpu", "ml/nothing", "ml/admitting"} {
		reading.Pods[key] = ledgertest.Pod(key)
	}
	room, err := nrt.ReadRoom(published(t, reading, n.Ledger, nrt.Terms{}))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, pod := range n.Pods {
		if room.Accounts(pod.UID) {
			got = append(got, pod.UID)
		}
	}
	if want := []string{"ml/cpus", "ml/gpu"}; !slices.Equal(got, want) || room.Pods() != 2 {
		t.Errorf("the room accounts for %d pods, %q, want %q", room.Pods(), got, want)
	}
}

func TestTheRoomIgnoresExcludeLists(t *testing.T) {
	n := ledgertest.New("n", 2, 4, 2).Hold("ml/a", 0, 0, 1, 0).Hold("ml/b", 0, 0, 1, 1)
	room, err := nrt.ReadRoom(published(t, &nrt.Reading{}, n.Ledger, nrt.Terms{ExcludedResources: []string{ledgertest.GPU}}))
	if err != nil {
		t.Fatal(err)
	}
	if fit := room.Fit(ledgertest.Pod("ml/new", "main nvidia.com/gpu=2"), nil); fit.Reason != "TopologyAffinityError" {
		t.Errorf("two GPUs, with one free in each zone: %q", describeFit(fit))
	}
}

func TestReadRoomRefusesWhatItCannotTrust(t *testing.T) {
	edit := func(from, to string) func(*v1alpha2.NodeResourceTopology) {
		return func(o *v1alpha2.NodeResourceTopology) {
			o.Annotations[nrt.RoomAnnotation] = strings.Replace(o.Annotations[nrt.RoomAnnotation], from, to, 1)
		}
	}
	for name, tc := range map[string]struct {
		change func(*v1alpha2.NodeResourceTopology)
		want   error
	}{
		"no annotation":           {func(o *v1alpha2.NodeResourceTopology) { o.Annotations = nil }, nrt.ErrNoRoom},
		"a zone has changed":      {func(o *v1alpha2.NodeResourceTopology) { o.Zones[1].Resources[0].Available.Set(3) }, nrt.ErrRoomOutdated},
		"an attribute, too":       {func(o *v1alpha2.NodeResourceTopology) { o.Attributes[0].Value = "none" }, nrt.ErrRoomOutdated},
		"a newer version":         {edit(`"version":1`, `"version":2`), nrt.ErrRoomFormat},
		"not JSON":                {edit(`{`, ``), nrt.ErrRoomFormat},
		"an unknown state":        {edit(`"Rr`, `"Rx`), nrt.ErrRoomFormat},
		"a billion devices":       {edit(`[1,2,0,0]`, `[1,1000000000,0,0]`), nrt.ErrRoomFormat},
		"a zone that is not one":  {edit(`[1,2,0,0]`, `[4,2,0,0]`), nrt.ErrRoomFormat},
		"a new field is harmless": {edit(`{`, `{"later":true,`), nil},
	} {
		t.Run(name, func(t *testing.T) {
			object := published(t, &nrt.Reading{}, ledgertest.New("n", 2, 4, 2).Ledger, nrt.Terms{})
			tc.change(object)
			if _, err := nrt.ReadRoom(object); !errors.Is(err, tc.want) {
				t.Errorf("ReadRoom: %v, want %v", err, tc.want)
			}
		})
	}
}

// Agents and guards of different versions meet during an upgrade, so the format must not drift.
func TestTheRoomsFormat(t *testing.T) {
	n := ledgertest.New("n", 2, 2, 2).Hold("ml/a", 1, ledgertest.Gi, 1, 1)
	const want = `{"version":1,"digest":"jqSkShx3nOW9UxTQ","kubelet":{"topologyManagerPolicy":"single-numa-node","topologyManagerScope":"container",` +
		`"cpuManagerPolicy":"static","memoryManagerPolicy":"Static","version":"v1.34.3"},"cpus":["RrFf","TfFf"],` +
		`"memory":{"memory":[[68719476736,68719476736],[68719476736,67645734912]]},"groups":[0,2],` +
		`"devices":{"nvidia.com/gpu":[[1,2,0,0],[2,1,1,0]]},"pods":"DIDtj3"}`
	if got := published(t, &nrt.Reading{}, n.Ledger, nrt.Terms{}).Annotations[nrt.RoomAnnotation]; got != want {
		t.Errorf("the room is\n%s\nwant\n%s", got, want)
	}
}

func TestDemandAndOrder(t *testing.T) {
	node := func(policy string, change func(n ledgertest.Node)) *nrt.Room {
		n := ledgertest.New("n", 2, 4, 2).Under(policy, "container")
		n.Devices = append(n.Devices, nrt.Device{Resource: "example.com/fuse", ID: "0"})
		change(n)
		return roomOf(t, n.Ledger)
	}
	noMemory := func(n ledgertest.Node) { n.Kubelet.MemoryPolicy = "None" }
	room := node("single-numa-node", noMemory)
	for containers, want := range map[string][2]bool{
		"main cpu=2 memory=1Gi":                    {true, true},
		"main cpu=500m memory=1Gi":                 {false, false},
		"main nvidia.com/gpu=1":                    {true, true},
		"main example.com/fuse=1":                  {false, false},
		"init nvidia.com/gpu=1;main memory=1Gi":    {true, false},
		"sidecar nvidia.com/gpu=1;main memory=1Gi": {true, true},
	} {
		if d := room.Demand(ledgertest.Pod("ml/a", strings.Split(containers, ";")...)); [2]bool{d.Aligned, d.Lasting} != want {
			t.Errorf("%s: aligned and lasting are %v and %v, want %v", containers, d.Aligned, d.Lasting, want)
		}
	}
	for name, tc := range map[string]struct {
		room *nrt.Room
		want bool
	}{
		"single-numa-node":        {room, true},
		"restricted":              {node("restricted", noMemory), true},
		"best-effort":             {node("best-effort", noMemory), false},
		"none with pinned memory": {node("none", func(ledgertest.Node) {}), true},
		"none with whole cores": {node("none", func(n ledgertest.Node) {
			noMemory(n)
			n.Kubelet.CPUOptions = map[string]string{"full-pcpus-only": "true"}
		}), true},
		"an unmodelled policy": {node("future", noMemory), false},
	} {
		if got := tc.room.OrderMatters(); got != tc.want {
			t.Errorf("%s: OrderMatters = %v, want %v", name, got, tc.want)
		}
	}
}

// Whoever can write an object must not be able to crash the guard.
func FuzzReadRoom(f *testing.F) {
	object := published(f, &nrt.Reading{}, ledgertest.New("n", 2, 2, 2).Hold("ml/a", 1, ledgertest.Gi, 1, 1).Ledger, nrt.Terms{})
	f.Add(object.Annotations[nrt.RoomAnnotation], uint64(0))
	f.Fuzz(func(t *testing.T, text string, seed uint64) {
		object.Annotations = map[string]string{nrt.RoomAnnotation: text}
		room, err := nrt.ReadRoom(object)
		if err != nil {
			return
		}
		pod := oddPod(rand.New(rand.NewPCG(seed, 0)))
		placed, _ := room.Place(pod, nil)
		if fit := room.Fit(pod, nil); fit.Verdict != placed.Verdict || len(room.Ledger().Zones) != 2 {
			t.Errorf("Fit says %q and Place %q", fit.Verdict, placed.Verdict)
		}
	})
}

func BenchmarkRoom(b *testing.B) {
	ledger := largeNode(4)
	room := roomOf(b, ledger)
	b.Run("build", func(b *testing.B) {
		for b.Loop() {
			nrt.Build(&nrt.Reading{}, ledger, nrt.Terms{})
		}
	})
	for name, pod := range map[string]*corev1.Pod{"fits": ledgertest.Pod("a/a", "main cpu=2 memory=1Gi"), "does not fit": ledgertest.Pod("a/a", "main cpu=6 memory=1Gi")} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				room.Place(pod, nil)
			}
		})
	}
}
