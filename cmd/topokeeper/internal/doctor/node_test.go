package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/k8stopologyawareschedwg/podfingerprint"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/internal/ledgertest"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
)

func TestNodeCheck(t *testing.T) {
	now := time.Now()
	pod := func(name string, phase corev1.PodPhase, age time.Duration) *corev1.Pod {
		pod := ledgertest.Pod("ns/"+name, "main")
		pod.CreationTimestamp, pod.Status = metav1.NewTime(now.Add(-age)), corev1.PodStatus{Phase: phase, QOSClass: corev1.PodQOSGuaranteed}
		pod.Spec.Containers[0].Resources.Requests = ledgertest.Resources("cpu=100m", "memory=1Gi")
		return pod
	}
	exporter := func(image string) []*corev1.Pod {
		pod := pod("exporter", corev1.PodRunning, time.Hour)
		pod.Status.QOSClass, pod.Spec.Containers[0].Image, pod.Spec.Containers[0].Command = corev1.PodQOSBurstable, image, []string{"nfd-topology-updater"}
		return []*corev1.Pod{pod}
	}
	bare := func(runtime string) func(*Node) {
		return func(n *Node) {
			n.Kubelet, n.Status, n.Object.Status.NodeInfo.ContainerRuntimeVersion = n.Status.Ledger.Kubelet, nil, runtime
		}
	}
	for name, tc := range map[string]struct {
		change func(*Node)
		// want has each finding's status and check, and a part of its detail or fix.
		want [][2]string
	}{
		"a sound node": {change: func(n *Node) {
			n.Pods = []*corev1.Pod{pod("up", corev1.PodRunning, time.Hour), pod("pulling", corev1.PodPending, time.Hour)}
			n.Status.Ledger.Counted, n.LastWriter = []string{"ns/up"}, "topokeeper"
		}},
		"the kubelet's defaults on many zones": {
			change: func(n *Node) {
				n.Status.Ledger = ledgertest.New("n", 34, 1, 0).Ledger
				n.Status.Ledger.Kubelet = nrt.Kubelet{TopologyPolicy: "none", CPUPolicy: "none", MemoryPolicy: "None"}
			},
			want: [][2]string{{"problem topology-manager", `max-allowable-numa-nodes: "34"`}, {"problem cpu-manager", "static"}, {"warning memory-manager", "Static"}},
		},
		"one zone needs no policy": {change: func(n *Node) { n.Status.Ledger = ledgertest.New("n", 1, 2, 0).Under("none", "container").Ledger }},
		"a NUMA node beyond the kubelet's reach": {
			change: func(n *Node) { n.Status.Ledger.Zones[1].KernelID = 250 }, want: [][2]string{{"problem zones", "250"}},
		},
		"a pod that the kubelet never admits": {
			change: func(n *Node) {
				n.Pods = []*corev1.Pod{pod("new", corev1.PodPending, time.Second), pod("stuck", corev1.PodPending, time.Hour)}
				n.Status.Ledger.Counted = []string{"ns/new", "ns/stuck"}
			},
			want: [][2]string{{"problem fingerprint", "not admitted: ns/stuck"}, {"warning fingerprint", "ns/new"}},
		},
		"the agent's view of pods is old": {
			change: func(n *Node) {
				n.Pods, n.Status.Ledger.Counted = []*corev1.Pod{pod("unseen", corev1.PodRunning, time.Hour)}, []string{"ns/gone"}
			},
			want: [][2]string{{"problem fingerprint", "ns/unseen, ns/gone"}},
		},
		"a finished pod under the shared informer": {
			change: func(n *Node) {
				n.Pods, n.Status.InformerMode = []*corev1.Pod{pod("done", corev1.PodSucceeded, time.Hour)}, "Shared"
			},
			want: [][2]string{{"warning fingerprint", "is Dedicated, these finished pods make it differ: ns/done"}},
		},
		"another exporter runs": {
			change: func(n *Node) { n.Pods = exporter("nfd") }, want: [][2]string{{"problem other-writer", "nfd-topology-updater in namespace ns"}},
		},
		"our image under the other's name": {change: func(n *Node) { n.Pods = exporter("localhost/topokeeper") }},
		"another exporter beside an agent that does not publish": {change: func(n *Node) {
			n.Pods, n.Status.Sources = exporter("nfd"), []query.Source{{Name: query.SourcePublisher, Off: true}}
		}},
		"containerd 1.6":   {change: bare("containerd://1.6.36"), want: [][2]string{{"problem nri", "has no NRI"}}},
		"containerd 1.7":   {change: bare("containerd://1.7.27-k3s1"), want: [][2]string{{"warning nri", "enable-nri"}}},
		"containerd 2":     {change: bare("containerd://2.1.0")},
		"an unknown other": {change: bare("docker")},
	} {
		t.Run(name, func(t *testing.T) {
			object := &v1alpha2.NodeResourceTopology{Attributes: v1alpha2.AttributeList{{Name: podfingerprint.Attribute}}}
			node := &Node{Object: &corev1.Node{}, Status: &query.Status{Ledger: ledgertest.New("n", 2, 2, 0).Ledger, Object: object}}
			tc.change(node)
			var got [][2]string
			for i, f := range slices.DeleteFunc(node.Check(now), func(f Finding) bool { return f.Status == OK || f.Status == Skipped }) {
				text := f.Detail + " " + f.Fix
				if i < len(tc.want) && f.Fix != "" && strings.Contains(text, tc.want[i][1]) {
					text = tc.want[i][1]
				}
				got = append(got, [2]string{fmt.Sprint(f.Status, " ", f.Check), text})
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("problems and warnings (-want +got):\n%s", diff)
			}
		})
	}
}
