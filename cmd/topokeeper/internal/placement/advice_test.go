package placement

import (
	"slices"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes/nodestest"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

// situation is one pod on a node with three zones of 8 CPUs and a GPU each.
type situation struct {
	node ledgertest.Node
	spec string
	// disturb changes the running container, as something outside the kubelet would.
	disturb func(*input.Container)
}

func (s *situation) held() *nrt.Container { return &s.node.Pods[len(s.node.Pods)-1].Containers[0] }

// recreate deletes the pod, and puts it where the model of the kubelet says that it would go now.
func (s *situation) recreate(t *testing.T) {
	s.node.Ledger = s.node.Without("z/pod")
	pod := ledgertest.Pod("z/pod", s.spec)
	fit := s.node.Fit(pod, nil)
	if fit.Verdict != nrt.Fits || !fit.Placements[0].Aligned {
		t.Fatalf("after the advised change: %+v", fit)
	}
	var positions []int
	for position, zone := range s.node.Zones {
		if slices.Contains(fit.Placements[0].Zones, zone.Name) {
			positions = append(positions, position)
		}
	}
	limits := pod.Spec.Containers[0].Resources.Limits
	memory, gpus := limits.Memory().Value(), limits[ledgertest.GPU]
	if s.node.Kubelet.MemoryPolicy != "Static" {
		memory = 0
	}
	s.node.Hold("z/pod", int(limits.Cpu().Value()), memory, int(gpus.Value()), positions...)
}

// findings returns the messages by rule. Pinned memory is measured to be where it is pinned, and other memory in the last zone.
func (s *situation) findings(t *testing.T) map[string]string {
	status := nodestest.Running(s.node)
	running := &status.Containers[len(status.Containers)-1]
	if len(running.AssignedCPUs) == 0 {
		nodestest.SetCpuset(s.node.Ledger, &running.Container, []int{0, 1, 8, 9, 10, 11, 12, 13, 14, 15})
	}
	running.Locality = &input.Locality{Memory: map[string]float64{running.MemoryZones[len(running.MemoryZones)-1]: 1}, MemoryBytes: ledgertest.Gi}
	if s.disturb != nil {
		s.disturb(&running.Container)
	}
	result, err := judge{status, ruleinput.Node(nil, status.Ledger)}.audit(running)
	if err != nil || result.Void != nil {
		t.Fatal(err, result.Void)
	}
	messages := map[string]string{}
	for _, finding := range result.Findings {
		messages[finding.Rule] = finding.Message
	}
	return messages
}

func TestTakingARulesAdviceEndsItsFinding(t *testing.T) {
	setPolicy := func(policy string) func(*testing.T, *situation) {
		return func(t *testing.T, s *situation) { s.node.Kubelet.TopologyPolicy = policy; s.recreate(t) }
	}
	leaveCpusetsAlone := func(_ *testing.T, s *situation) { s.disturb = nil }
	deviceIn := func(zone string) func(*input.Container) {
		return func(c *input.Container) {
			c.Devices = []input.Device{{Driver: "fpga.example.com", Pool: "n", ID: "0", Zone: zone, Zones: []string{zone}}}
		}
	}
	untested := slices.Clone(alignmentRules)
	for _, tc := range []struct {
		rule, advice string
		fault        func(*situation)
		change       func(*testing.T, *situation)
	}{
		{"cpus-span-zones", "to single-numa-node or restricted, and recreate", func(s *situation) { s.held().CPUs = []int{7, 8} }, setPolicy("single-numa-node")},
		{"cpus-span-zones", "to restricted, and recreate", func(s *situation) {
			s.spec, s.held().CPUs = "main cpu=10 memory=100Gi", []int{7, 8, 9, 10, 11, 12, 13, 14, 15, 16}
		}, setPolicy("restricted")},
		{"memory-away-from-cpus", "to single-numa-node or restricted, and recreate", func(s *situation) { s.held().CPUs = []int{8, 9} }, setPolicy("restricted")},
		{"memory-away-from-cpus", "recreate the pod, so that", func(s *situation) {
			s.node.Kubelet.TopologyPolicy, s.held().CPUs = "single-numa-node", []int{8, 9}
		}, setPolicy("single-numa-node")},
		{"device-away-from-cpus", "to single-numa-node or restricted, and recreate", func(s *situation) {
			s.spec, s.held().Devices = s.spec+" nvidia.com/gpu=1", s.node.Devices[1:2]
		}, setPolicy("single-numa-node")},
		{"remote-memory", "to single-numa-node and its memoryManagerPolicy to Static", func(s *situation) {
			s.node.Kubelet.MemoryPolicy, s.held().Memory = "None", nil
		}, func(t *testing.T, s *situation) {
			s.node.Kubelet.MemoryPolicy = "Static"
			setPolicy("single-numa-node")(t, s)
		}},
		{"exclusive-cpus-lost", "recreate the pod", func(s *situation) {
			s.node.Kubelet.TopologyPolicy, s.held().CPUs = "single-numa-node", nil
			s.disturb = func(c *input.Container) { c.EntitledCPUs = 2 }
		}, setPolicy("single-numa-node")},
		{"shared-cpus-away", "make it Guaranteed with whole CPUs", func(s *situation) {
			s.node = ledgertest.New("n", 3, 4, 1).Hold("a/hog", 6, ledgertest.Gi, 0, 0).Hold("z/pod", 0, ledgertest.Gi, 1, 0)
			s.spec += " nvidia.com/gpu=1"
		}, setPolicy("single-numa-node")},
		{"cpuset-drift", "leave them to one manager", func(s *situation) { s.disturb = func(c *input.Container) { c.CPUs = []int{2, 3, 4} } }, leaveCpusetsAlone},
		{"shared-on-exclusive-cpus", "another manager of cpusets", func(s *situation) {
			s.held().CPUs, s.held().Memory = nil, nil
			s.disturb = func(c *input.Container) { c.Overlaps = []input.Overlap{{Owner: "a/b/c", CPUs: []int{8}}} }
		}, leaveCpusetsAlone},
		{"dra-numa-alignment", "select devices by their NUMA attribute", func(s *situation) { s.disturb = deviceIn("node-1") }, func(_ *testing.T, s *situation) { s.disturb = deviceIn("node-0") }},
	} {
		untested = slices.DeleteFunc(untested, func(rule string) bool { return rule == tc.rule })
		t.Run(tc.rule, func(t *testing.T) {
			s := &situation{node: ledgertest.New("n", 3, 4, 1).Under("none", "container").Hold("z/pod", 2, ledgertest.Gi, 0, 0), spec: "main cpu=2 memory=1Gi"}
			tc.fault(s)
			if got := s.findings(t); !strings.Contains(got[tc.rule], tc.advice) {
				t.Fatalf("no advice %q among %q", tc.advice, got)
			}
			tc.change(t, s)
			if got := s.findings(t); len(got) > 0 {
				t.Errorf("after the advised change: %q", got)
			}
		})
	}
	if len(untested) > 0 {
		t.Errorf("the advice of %q has no case", untested)
	}
}
