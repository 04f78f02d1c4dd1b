package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes/nodestest"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

// randomPlacement puts one container anywhere on a machine with zones of 8 CPUs.
// It also says, by counting and without the rules, whether that is misaligned.
func randomPlacement(r *rand.Rand) (status *query.Status, misaligned bool) {
	zones := 2 + r.IntN(3)
	node := ledgertest.New("n", zones, 4, 1).Under("best-effort", "container").Hold("ns/pod", 0, 0, 0)
	node.Zones[0].Reserved = nil
	held := &node.Pods[0].Containers[0]
	home := r.Perm(zones)[:1+r.IntN(zones)]
	slices.Sort(home)
	for _, position := range home {
		held.CPUs = append(held.CPUs, node.Zones[position].CPUs[:1+r.IntN(8)]...)
	}
	misaligned = len(home) > (len(held.CPUs)+7)/8
	somewhere := func() int {
		position := home[0]
		if r.IntN(4) == 0 {
			position = r.IntN(zones)
		}
		misaligned = misaligned || !slices.Contains(home, position)
		return position
	}
	if r.IntN(2) == 0 {
		held.Devices = []nrt.Device{node.Devices[somewhere()]}
	}
	var measured *input.Locality
	if r.IntN(2) == 0 {
		group := []int{somewhere(), somewhere()}
		slices.Sort(group)
		held.Memory = []nrt.Block{{Resource: "memory", Bytes: ledgertest.Gi, Zones: slices.Compact(group)}}
	} else {
		measured = &input.Locality{Memory: map[string]float64{node.Zones[somewhere()].Name: 1}, MemoryBytes: ledgertest.Gi, RemoteSeconds: 60}
	}
	status = nodestest.Running(node)
	running := &status.Containers[0].Container
	running.Locality = measured
	if r.IntN(10) == 0 {
		misaligned = true
		nodestest.SetCpuset(node.Ledger, running, append(slices.Clone(held.CPUs), 8*zones))
	}
	return status, misaligned
}

func TestVerdictsAgreeWithTheAudit(t *testing.T) {
	engine, err := policies.Load(t.Context(), policies.Options{})
	if err != nil {
		t.Fatal(err)
	}
	r, seen := rand.New(rand.NewPCG(1, 1)), map[string]int{}
	for i := range 500 {
		status, misaligned := randomPlacement(r)
		got := Of(status)[0]
		audit := engine.Decide(t.Context(), &input.Input{
			At: input.AtAudit, Node: ruleinput.Node(nil, status.Ledger), Pod: &input.Pod{Namespace: "ns", Name: "pod"}, Container: &status.Containers[0].Container,
		}).Result
		want := map[bool]string{false: Aligned, true: Misaligned}[misaligned]
		if got.Verdict != want || len(audit.Findings) > 0 != misaligned || len(audit.Void) > 0 {
			t.Fatalf("placement %d is %s, but the verdict is %+v and the audit %+v", i, want, got, audit)
		}
		seen[got.Verdict]++
	}
	if seen[Aligned] < 100 || seen[Misaligned] < 100 {
		t.Errorf("the placements are one-sided: %v", seen)
	}
}

func TestVerdicts(t *testing.T) {
	kvm := func(resource string) func(ledgertest.Node, *nrt.Container) {
		return func(_ ledgertest.Node, c *nrt.Container) { c.Devices = []nrt.Device{{Resource: resource, ID: "0"}} }
	}
	unpinned := func(_ ledgertest.Node, c *nrt.Container) { c.Memory = nil }
	measured := func(zone string) func(*query.Status) {
		return func(s *query.Status) {
			s.Containers[0].Locality = &input.Locality{Memory: map[string]float64{zone: 1}, MemoryBytes: ledgertest.Gi}
		}
	}
	// Each case starts from two CPUs and pinned memory in the second of three zones of 8 CPUs.
	for name, tc := range map[string]struct {
		held    func(ledgertest.Node, *nrt.Container)
		running func(*query.Status)
		want    string
	}{
		"ten CPUs over three zones": {
			held: func(_ ledgertest.Node, c *nrt.Container) { c.CPUs = []int{7, 8, 9, 10, 11, 12, 13, 14, 15, 16} },
			want: "misaligned [cpus-span-zones] in node-0+node-1+node-2",
		},
		"unpinned memory that is measured to be near": {held: unpinned, running: measured("node-1"), want: "aligned [] in node-1"},
		"unpinned memory that is measured to be far":  {held: unpinned, running: measured("node-0"), want: "misaligned [remote-memory] in node-1"},
		"unpinned memory that is not measured":        {held: unpinned, want: "unknown [] in node-1"},
		"zones named by the kernel's IDs": {
			held: func(n ledgertest.Node, c *nrt.Container) { n.Zones[1].Name, c.Devices = "node-8", n.Devices[1:2] },
			want: "aligned [] in node-8",
		},
		"CPUs that the static manager has lost": {
			held:    func(_ ledgertest.Node, c *nrt.Container) { c.CPUs, c.Memory = nil, nil },
			running: func(s *query.Status) { s.Containers[0].EntitledCPUs = 2 },
			want:    "misaligned [exclusive-cpus-lost] in ",
		},
		"a cpuset that is still to be corrected": {
			running: func(s *query.Status) { s.Containers[0].CPUs, s.Containers[0].Settled = []int{8, 9, 10}, false },
			want:    "unknown [] in node-1",
		},
		"a device that should have a zone":   {held: kvm("example.com/token"), want: "unknown [] in node-1"},
		"a device with no zone by nature":    {held: kvm("devices.kubevirt.io/kvm"), want: "aligned [] in node-1"},
		"one that the configuration adds":    {held: kvm("example.com/token"), running: func(s *query.Status) { s.ResourcesWithoutZone = []string{"example.com/*"} }, want: "aligned [] in node-1"},
		"one that the operator has excluded": {held: kvm("example.com/token"), running: func(s *query.Status) { s.Excluded.Resources = []string{"example.com/token"} }, want: "aligned [] in node-1"},
		"a denied container": {
			running: func(s *query.Status) {
				s.Containers, s.Denied = nil, []query.Denial{{Namespace: "ns", Pod: "pod", Container: "main", Rules: []string{"team"}}}
			},
			want: "denied [team] in node-1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := ledgertest.New("n", 3, 4, 1).Hold("ns/pod", 2, ledgertest.Gi, 0, 1)
			if tc.held != nil {
				tc.held(node, &node.Pods[0].Containers[0])
			}
			status := nodestest.Running(node)
			if tc.running != nil {
				tc.running(status)
			}
			c := Of(status)[0]
			if got := fmt.Sprintf("%s %v in %s", c.Verdict, c.Rules, strings.Join(c.Zones(), "+")); got != tc.want {
				t.Errorf("got %q, want %q; it says %q", got, tc.want, c.How)
			}
		})
	}
}
