package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

func TestRestart(t *testing.T) {
	const gi = ledgertest.Gi
	// The machine has two zones of 8 CPUs, of which 2 in the first are reserved.
	machine := func() ledgertest.Node { return ledgertest.New("n", 2, 4, 0) }
	wholeCores := func(n ledgertest.Node) ledgertest.Node {
		n.Kubelet.CPUOptions = map[string]string{"full-pcpus-only": "true"}
		return n
	}
	for name, tc := range map[string]struct {
		ledger ledgertest.Node
		// cpus has the request of the pods a, b and c, of which a is the oldest.
		cpus   []int
		change func(*node)
		// want is the start of each warning's pod and cause.
		want []string
	}{
		"aligned pods": {ledger: machine().Hold("ns/a", 6, gi, 0, 0).Hold("ns/b", 8, gi, 0, 1), cpus: []int{6, 8}},
		"a pod from before the policy was set": {
			ledger: machine().Hold("ns/a", 8, 0, 0, 0, 1), cpus: []int{8}, want: []string{"ns/a: what it holds spans more zones than single-numa-node"},
		},
		"the same under best-effort":                   {ledger: machine().Under("best-effort", "container").Hold("ns/a", 8, 0, 0, 0, 1), cpus: []int{8}},
		"a pod that needs both zones under restricted": {ledger: machine().Under("restricted", "container").Hold("ns/a", 10, 100*gi, 0, 0, 1), cpus: []int{10}},
		"memory in another zone": {
			ledger: machine().Hold("ns/a", 2, gi, 0, 0), cpus: []int{2}, want: []string{"ns/a: its CPUs and its memory are in different zones"},
			change: func(n *node) { n.status.Ledger.Pods[0].Containers[0].Memory[0].Zones = []int{1} },
		},
		"containers in two zones after a change to pod scope": {
			ledger: machine().Under("single-numa-node", "pod").Hold("ns/a", 2, 0, 0, 0), cpus: []int{2}, want: []string{"ns/a: what it holds spans"},
			change: func(n *node) {
				pod := &n.status.Ledger.Pods[0]
				pod.Containers = append(pod.Containers, nrt.Container{Name: "second", CPUs: []int{8, 9}})
			},
		},
		"lost records are placed anew, oldest first": {
			ledger: machine().Hold("ns/a", 0, 0, 0).Hold("ns/b", 0, 0, 0).Hold("ns/c", 0, 0, 0), cpus: []int{4, 4, 6}, want: []string{"ns/c: the CPU manager has no record of it"},
		},
		"the same pods in an order that fits": {ledger: machine().Hold("ns/a", 0, 0, 0).Hold("ns/b", 0, 0, 0).Hold("ns/c", 0, 0, 0), cpus: []int{6, 4, 4}},
		"whole cores are counted twice before 1.37": {
			ledger: wholeCores(machine()).Hold("ns/a", 8, gi, 0, 1).Hold("ns/b", 2, gi, 0, 0), cpus: []int{8, 2}, want: []string{"ns/a: under full-pcpus-only"},
		},
		"and not from 1.37 on": {
			ledger: wholeCores(machine()).Hold("ns/a", 8, gi, 0, 1), cpus: []int{8},
			change: func(n *node) { n.object.Status.NodeInfo.KubeletVersion = "v1.37.0" },
		},
		"half a core": {ledger: wholeCores(machine()).Hold("ns/a", 3, gi, 0, 1), cpus: []int{3}, want: []string{"ns/a: full-pcpus-only does not allow its 3 CPUs"}},
		"a label that has been removed": {
			ledger: machine().Hold("ns/a", 2, gi, 0, 0), cpus: []int{2}, want: []string{"ns/a: its node selector"},
			change: func(n *node) { n.pods[0].Spec.NodeSelector = map[string]string{"pool": "hpc"} },
		},
		"a node that has shrunk": {
			ledger: machine().Hold("ns/a", 4, gi, 0, 0).Hold("ns/b", 4, gi, 0, 1), cpus: []int{4, 4}, want: []string{"ns/b: after the older pods, the node has too little cpu"},
			change: func(n *node) { n.object.Status.Allocatable = ledgertest.Resources("cpu=6") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := &node{status: &query.Status{Ledger: tc.ledger.Ledger}, object: &corev1.Node{}}
			n.object.Status.NodeInfo.KubeletVersion = "v1.34.3"
			for i, cpus := range tc.cpus {
				pod := ledgertest.Pod("ns/"+"abc"[i:i+1], fmt.Sprintf("main cpu=%d memory=1Gi", cpus))
				pod.Spec.Containers[0].Resources.Requests = pod.Spec.Containers[0].Resources.Limits
				pod.CreationTimestamp, pod.Status = metav1.Unix(int64(i), 0), corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: corev1.PodQOSGuaranteed}
				n.pods = slices.Insert(n.pods, 0, pod)
			}
			if tc.change != nil {
				tc.change(n)
			}
			var r report
			r.restart(n)
			if len(r.findings) != max(1, len(tc.want)) || tc.want == nil && r.findings[0].Status != OK {
				t.Fatalf("got %+v, want %q", r.findings, tc.want)
			}
			for i, want := range tc.want {
				if f := r.findings[i]; f.Status != Warning || !strings.Contains(f.Detail, "would reject "+want) {
					t.Errorf("got %+v, want %q", f, want)
				}
			}
		})
	}
}
