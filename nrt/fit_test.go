package nrt_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

func describeFit(fit nrt.Fit) []string {
	lines := []string{strings.TrimSpace(fmt.Sprint(fit.Verdict, " ", fit.Reason))}
	if fit.Why != "" {
		lines = append(lines, fit.Why)
	}
	for _, p := range fit.Placements {
		lines = append(lines, fmt.Sprint(p.Container, " ", p.Zones, " aligned=", p.Aligned))
	}
	for _, s := range fit.Shortages {
		lines = append(lines, s.String())
	}
	return slices.Concat(lines, fit.Remedies(), fit.Notes)
}

func TestFit(t *testing.T) {
	const gi = ledgertest.Gi
	node := func() ledgertest.Node { return ledgertest.New("n", 2, 4, 4) }
	with := func(n ledgertest.Node, change func(*nrt.Kubelet)) ledgertest.Node { change(&n.Kubelet); return n }
	cpuOption := func(name string) ledgertest.Node {
		return with(node(), func(k *nrt.Kubelet) { k.CPUOptions = map[string]string{name: "true"} })
	}
	for name, tc := range map[string]struct {
		node     ledgertest.Node
		pod      []string
		headroom []string
		want     []string
	}{
		"four GPUs are free but two in each zone": {
			node: node().Hold("ml/a", 2, gi, 2, 0).Hold("ml/b", 2, gi, 1, 1).Hold("ml/c", 2, gi, 1, 1),
			pod:  []string{"main cpu=2 memory=1Gi nvidia.com/gpu=4"},
			want: []string{
				"does not fit TopologyAffinityError",
				"no zone fits container main",
				"node-0 has 2 of the 4 nvidia.com/gpu wanted; held by ml/a (2)",
				"node-1 has 2 of the 4 nvidia.com/gpu wanted; held by ml/b (1), ml/c (1)",
				"change nvidia.com/gpu of container main from 4 to 2",
				"move ml/a off the node",
			},
		},
		"each container goes to the lowest zone with room": {
			node: node(), pod: []string{"a cpu=4 memory=1Gi", "b cpu=4 memory=1Gi", "c cpu=2 memory=1Gi"},
			want: []string{
				"fits",
				"a [node-0] aligned=true",
				"b [node-1] aligned=true",
				"c [node-0] aligned=true",
			},
		},
		"pod scope adds sidecars to app containers": {
			node: node().Under("single-numa-node", "pod"), pod: []string{"init cpu=8 memory=1Gi", "sidecar cpu=3 memory=1Gi", "main cpu=6 memory=1Gi"},
			want: []string{
				"does not fit TopologyAffinityError",
				"no zone fits the pod as a whole, which asks for more cpu than any zone has",
				"node-0 has 6 of the 9 cpu wanted",
				"node-1 has 8 of the 9 cpu wanted",
				"change cpu of container main from 6 to 5",
			},
		},
		"an init container ties the next one to its zone": {
			node: node(), pod: []string{"init cpu=1 memory=1Gi", "main cpu=8 memory=1Gi"},
			want: []string{
				"does not fit TopologyAffinityError",
				"no zone fits container main",
				"node-0 has 6 of the 8 cpu wanted",
				"node-1 is ruled out: the cpu that an init container had in node-0 must be reused",
				"change cpu of container main from 8 to 6",
			},
		},
		"an earlier container is among the holders": {
			node: node().Hold("ml/a", 6, gi, 0, 1), pod: []string{"a cpu=4 memory=1Gi", "b cpu=3 memory=1Gi"},
			want: []string{
				"does not fit TopologyAffinityError",
				"no zone fits container b",
				"node-0 has 2 of the 3 cpu wanted; held by ml/new (4)",
				"node-1 has 2 of the 3 cpu wanted; held by ml/a (6)",
				"change cpu of container b from 3 to 2",
				"move ml/a off the node",
			},
		},
		"restricted spans zones when every resource must": {
			node: node().Under("restricted", "container"), pod: []string{"main cpu=10 memory=70Gi"},
			want: []string{
				"fits",
				"main [node-0 node-1] aligned=true",
			},
		},
		"restricted refuses resources of different widths": {
			node: node().Under("restricted", "container"), pod: []string{"main cpu=10 memory=1Gi"},
			want: []string{
				"does not fit TopologyAffinityError",
				"container main needs 2 zones for cpu but 1 for memory, and restricted admits only resources that need the same number",
				"node-0 has 6 of the 10 cpu wanted",
				"node-1 has 8 of the 10 cpu wanted",
				"change cpu of container main from 10 to 8",
			},
		},
		"a zone with single-zone memory joins no group": {
			node: node().Under("restricted", "container").Hold("ml/a", 0, gi, 0, 1), pod: []string{"main cpu=10 memory=70Gi"},
			want: []string{
				"does not fit UnexpectedAdmissionError",
				"the memory manager finds no zones that it may use for container main",
				"node-0+node-1 is ruled out: node-1 holds single-zone memory, and cannot join a multi-zone allocation; held by ml/a (1Gi)",
				"change cpu of container main from 10 to 8, and memory of container main from 70Gi to 63Gi",
				"move ml/a off the node",
			},
		},
		"a group serves no single-zone pod": {
			node: node().Under("restricted", "container").Hold("ml/a", 10, 70*gi, 0, 0, 1), pod: []string{"main cpu=1 memory=1Gi"},
			want: []string{
				"does not fit TopologyAffinityError",
				"no zone fits container main",
				"node-0 has 0 of the 1 cpu wanted; held by ml/a (6)",
				"node-0 is ruled out: node-0 holds memory that spans node-0+node-1, and can serve only that group; held by ml/a (70Gi)",
				"node-1 is ruled out: node-1 holds memory that spans node-0+node-1, and can serve only that group; held by ml/a (70Gi)",
				"move ml/a off the node",
			},
		},
		"best-effort admits what it cannot align": {
			node: node().Under("best-effort", "container").Hold("ml/a", 2, gi, 0, 0).Hold("ml/b", 4, gi, 0, 1), pod: []string{"main cpu=6 memory=1Gi"},
			want: []string{
				"fits",
				"main [node-0 node-1] aligned=false",
			},
		},
		"policy none still runs out of CPUs": {
			node: node().Under("none", "container").Hold("ml/a", 6, gi, 0, 1), pod: []string{"main cpu=10 memory=1Gi"},
			want: []string{
				"does not fit UnexpectedAdmissionError",
				"the node as a whole has too little cpu left for container main",
				"the node has 8 of the 10 cpu wanted; held by ml/a (6)",
				"change cpu of container main from 10 to 8",
				"move ml/a off the node",
			},
		},
		"full-pcpus-only refuses half a core": {
			node: cpuOption("full-pcpus-only"), pod: []string{"main cpu=3 memory=1Gi"},
			want: []string{
				"does not fit SMTAlignmentError",
				"container main asks for 3 CPUs, and full-pcpus-only needs a multiple of 2",
				"change cpu of container main from 3 to 2",
			},
		},
		"full-pcpus-only does not count an init container's cores": {
			node: cpuOption("full-pcpus-only").Hold("ml/a", 8, gi, 0, 1), pod: []string{"init cpu=4 memory=1Gi", "main cpu=4 memory=1Gi"},
			want: []string{
				"does not fit SMTAlignmentError",
				"too few whole cores are free for container main, and full-pcpus-only is set",
				"the node has 2 of the 4 cpu wanted; held by ml/a (8)",
				"change cpu of container main from 4 to 2",
				"move ml/a off the node",
			},
		},
		"a Burstable pod has only its devices aligned": {
			node: node().Hold("ml/a", 0, 0, 3, 0), pod: []string{"main cpu=12 nvidia.com/gpu=2"},
			want: []string{
				"fits",
				"main [node-1] aligned=true",
				"the pod is not Guaranteed, so its CPUs and memory are not pinned",
			},
		},
		"a fraction of a CPU is shared": {
			node: node(), pod: []string{"main cpu=9500m memory=1Gi"},
			want: []string{
				"fits",
				"main [node-0] aligned=true",
				"container main asks for a fraction of a CPU, so it runs in the shared pool",
			},
		},
		"a fraction of a byte is refused": {
			node: node(), pod: []string{"main cpu=1 memory=1.1Gi"},
			want: []string{
				"does not fit UnexpectedAdmissionError",
				"the memory of container main is not a whole number of bytes, which the memory manager refuses",
				"change memory of container main from 1.1Gi to 1127Mi",
			},
		},
		"shared pods' requests count against the node": {
			node: node(), pod: []string{"main cpu=4 memory=1Gi"}, headroom: []string{"pods=9", "cpu=3950m", "memory=9Gi"},
			want: []string{
				"does not fit OutOfcpu",
				"the node as a whole has too little cpu that no pod has requested",
				"the node has 3950m of the 4 cpu wanted",
				"change cpu of container main from 4 to 3",
			},
		},
		"a resource that the node lacks": {
			node: node(), pod: []string{"main example.com/fpga=1"}, headroom: []string{"pods=9"},
			want: []string{
				"does not fit",
				"the node has no example.com/fpga",
				"the node has 0 of the 1 example.com/fpga wanted",
				"the pod is not Guaranteed, so its CPUs and memory are not pinned",
			},
		},
		"a resource that may not be a device": {
			node: node(), pod: []string{"main example.com/fpga=1"},
			want: []string{
				"cannot tell",
				"no device plugin here has a healthy example.com/fpga, though the node may offer it in another way",
				"the pod is not Guaranteed, so its CPUs and memory are not pinned",
			},
		},
		"an absurd request does not overflow": {
			node: node().Under("restricted", "pod"), pod: []string{"a cpu=1 memory=7Ei", "b cpu=1e30 memory=7Ei"},
			want: []string{
				"does not fit TopologyAffinityError",
				"no zone fits the pod as a whole, which asks for more cpu than all zones together can give",
				"node-0+node-1 has 14 of the 16Pi cpu wanted",
				"node-0+node-1 has 128Gi of the 32Pi memory wanted",
				"change memory of container a from 7168Pi to 1Mi, and cpu of container b from 888178419700125.2Pi to 13, and memory of container b from 7168Pi to 131071Mi",
			},
		},
		"align-by-socket is not modelled": {
			node: cpuOption("align-by-socket"), pod: []string{"main cpu=2 memory=1Gi"},
			want: []string{
				"cannot tell",
				"the CPU manager option align-by-socket is not modelled",
			},
		},
		"a future option is not modelled": {
			node: with(node(), func(k *nrt.Kubelet) { k.TopologyOptions = map[string]string{"prefer-emptiest": "true"} }), pod: []string{"main cpu=2"},
			want: []string{
				"cannot tell",
				"the topology manager option prefer-emptiest is not modelled",
			},
		},
		"the plugin's choice of devices is unknown": {
			node: node().Under("restricted", "container"), pod: []string{"a nvidia.com/gpu=6", "b nvidia.com/gpu=2"},
			want: []string{
				"cannot tell",
				"what is left for container b depends on which nvidia.com/gpu the kubelet picks for the containers before it",
				"the pod is not Guaranteed, so its CPUs and memory are not pinned",
			},
		},
		"no kubelet": {
			node: with(node(), func(k *nrt.Kubelet) { *k = nrt.Kubelet{} }), pod: []string{"main cpu=2"},
			want: []string{
				"cannot tell",
				"the kubelet's configuration has not been read",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var headroom corev1.ResourceList
			if tc.headroom != nil {
				headroom = ledgertest.Resources(tc.headroom...)
			}
			got := describeFit(tc.node.Fit(ledgertest.Pod("ml/new", tc.pod...), headroom))
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("Fit (-want +got):\n%s", diff)
			}
		})
	}
}

func randomFit(r *rand.Rand, zones int) (*nrt.Ledger, *corev1.Pod) {
	n := ledgertest.New("n", zones, 4, 2).Under([]string{"none", "best-effort", "restricted", "single-numa-node"}[r.IntN(4)], []string{"container", "pod"}[r.IntN(2)])
	for i := range r.IntN(3 * zones) {
		if zone := r.IntN(zones); n.Zones[zone].Resources["memory"].Available > 30*ledgertest.Gi {
			n.Hold(fmt.Sprint("ml/p", i), r.IntN(4), (1+r.Int64N(30))*ledgertest.Gi, r.IntN(2), zone)
		}
	}
	var containers []string
	for _, name := range []string{"init", "sidecar", "a", "b"} {
		if scale := 1 + r.IntN(2)*r.IntN(zones/2+1); name == "a" || r.IntN(3) == 0 {
			containers = append(containers, fmt.Sprintf("%s cpu=%d memory=%dGi nvidia.com/gpu=%d", name, scale*(1+r.IntN(7)), scale*(1+r.IntN(60)), scale*(1+r.IntN(2))))
		}
	}
	return n.Ledger, ledgertest.Pod("ml/new", containers...)
}

func TestEveryRejectionIsExplainedAndItsRemediesWork(t *testing.T) {
	var resized, moved int
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 0))
		ledger, pod := randomFit(r, 1+r.IntN(5))
		fit := ledger.Fit(pod, nil)
		if fit.Verdict != nrt.DoesNotFit {
			continue
		}
		if len(fit.Shortages) == 0 {
			t.Errorf("seed %d: no shortage is named: %q", seed, describeFit(fit))
		}
		if fit.Move != nil {
			moved++
			if after := ledger.Without(fit.Move...).Fit(pod, nil); after.Verdict != nrt.Fits {
				t.Errorf("seed %d: without %v: %q", seed, fit.Move, describeFit(after))
			}
		}
		if fit.Resize != nil {
			resized++
			for _, change := range fit.Resize {
				for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
					if c.Name == change.Container {
						c.Resources.Limits[corev1.ResourceName(change.Resource)] = change.To
					}
				}
			}
			if after := ledger.Fit(pod, nil); after.Verdict != nrt.Fits {
				t.Errorf("seed %d: after %v: %q", seed, fit.Resize, describeFit(after))
			}
		}
	}
	if resized < 100 || moved < 100 {
		t.Errorf("only %d resizes and %d moves were tried", resized, moved)
	}
}

func TestWithoutUndoesAPod(t *testing.T) {
	base := func() ledgertest.Node { return ledgertest.New("n", 3, 4, 2).Hold("ml/a", 2, ledgertest.Gi, 1, 2) }
	full := func() ledgertest.Node { return base().Hold("ml/b", 9, 70*ledgertest.Gi, 3, 0, 1) }
	ledger := full().Ledger
	if diff := cmp.Diff(base().Ledger, ledger.Without("ml/b")); diff != "" {
		t.Errorf("Without (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(full().Ledger, ledger); diff != "" {
		t.Errorf("Without changed its receiver:\n%s", diff)
	}
}

func TestLargestFitsAndNoMoreDoes(t *testing.T) {
	for seed := range uint64(200) {
		ledger, _ := randomFit(rand.New(rand.NewPCG(seed, 1)), 1)
		ledger.Kubelet.TopologyPolicy = "single-numa-node"
		ledger.Kubelet.CPUOptions = map[string]string{"full-pcpus-only": fmt.Sprint(seed%2 == 0)}
		largest := ledger.Largest()[0]
		for _, more := range []string{"", "cpu", "memory", ledgertest.GPU} {
			container := "main"
			for name, amount := range largest {
				if name == more {
					amount++
				}
				container += fmt.Sprint(" ", name, "=", amount)
			}
			if fit := ledger.Fit(ledgertest.Pod("ml/new", container), nil); largest["cpu"] > 0 && (fit.Verdict == nrt.Fits) != (more == "") {
				t.Errorf("seed %d: the largest is %v, and %q %s", seed, largest, container, fit.Verdict)
			}
		}
	}
}

func TestHeadroom(t *testing.T) {
	finished, whole := ledgertest.Pod("ml/done", "main cpu=4"), ledgertest.Pod("ml/whole", "main")
	finished.Status.Phase = corev1.PodSucceeded
	whole.Spec.Resources, whole.Spec.Overhead = &corev1.ResourceRequirements{Limits: ledgertest.Resources("cpu=1")}, ledgertest.Resources("cpu=250m")
	got := nrt.Headroom(ledgertest.Resources("cpu=8", "memory=8Gi", "pods=10"), []*corev1.Pod{
		finished, whole, ledgertest.Pod("ml/a", "sidecar cpu=100m memory=1Gi", "init cpu=2", "main cpu=1 memory=1Gi"),
	})
	if diff := cmp.Diff(ledgertest.Resources("cpu=4650m", "memory=6Gi", "pods=8"), got); diff != "" {
		t.Errorf("Headroom (-want +got):\n%s", diff)
	}
}

func BenchmarkFit34Zones(b *testing.B) {
	r := rand.New(rand.NewPCG(0, 0))
	for b.Loop() {
		b.StopTimer()
		ledger, pod := randomFit(r, 34)
		b.StartTimer()
		ledger.Fit(pod, nil)
	}
}
