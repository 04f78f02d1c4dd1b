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

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes/nodestest"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/test/ledgertest"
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
	bare := func(runtime string) func(*node) {
		return func(n *node) {
			n.kubelet, n.status, n.object.Status.NodeInfo.ContainerRuntimeVersion = n.status.Ledger.Kubelet, nil, runtime
		}
	}
	// counted has two Burstable pods that only released schedulers count, and one that none does by its resources.
	counted := func(rule string, byAgent ...string) func(*node) {
		return func(n *node) {
			n.pods = []*corev1.Pod{ledgertest.Pod("ns/init", "init example.com/gpu=1", "main"), ledgertest.Pod("ns/plain", "main"), ledgertest.Pod("ns/unlisted", "main example.com/token=1")}
			for _, pod := range n.pods {
				pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: corev1.PodQOSBurstable}
				for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
					for i := range containers {
						containers[i].Resources.Requests = containers[i].Resources.Limits
					}
				}
			}
			n.status.Object.Zones = v1alpha2.ZoneList{{Resources: v1alpha2.ResourceInfoList{{Name: "example.com/gpu"}}}}
			n.status.FingerprintRule, n.status.Ledger.Counted = rule, byAgent
		}
	}
	rejected := func(age time.Duration, guarded bool) func(*node) {
		return func(n *node) {
			failed := pod("late", corev1.PodFailed, age)
			failed.Status.Reason, failed.Status.QOSClass = "TopologyAffinityError", corev1.PodQOSBurstable
			n.pods, n.guarded = []*corev1.Pod{failed}, guarded
			n.published, _ = nrt.Build(&nrt.Reading{}, n.status.Ledger, nrt.Terms{})
		}
	}
	withDevice := func(resource string) func(*node) {
		return func(n *node) { n.status.Ledger.Devices = []nrt.Device{{Resource: resource, ID: "0"}} }
	}
	for name, tc := range map[string]struct {
		change func(*node)
		// want has each finding's status and check, and a part of its detail or fix.
		want [][2]string
	}{
		"a sound node": {change: func(n *node) {
			n.pods = []*corev1.Pod{pod("up", corev1.PodRunning, time.Hour), pod("pulling", corev1.PodPending, time.Hour)}
			n.status.Ledger.Counted = []string{"ns/up"}
			n.published = &v1alpha2.NodeResourceTopology{ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "topokeeper"}}}}
		}},
		"the kubelet's defaults on many zones": {
			change: func(n *node) {
				n.status.Ledger = ledgertest.New("n", 34, 1, 0).Ledger
				n.status.Ledger.Kubelet = nrt.Kubelet{TopologyPolicy: "none", CPUPolicy: "none", MemoryPolicy: "None"}
			},
			want: [][2]string{{"problem topology-manager", `max-allowable-numa-nodes: "34"`}, {"problem cpu-manager", "static"}, {"warning memory-manager", "Static"}},
		},
		"one zone needs no policy": {change: func(n *node) { n.status.Ledger = ledgertest.New("n", 1, 2, 0).Under("none", "container").Ledger }},
		"a NUMA node beyond the kubelet's reach": {
			change: func(n *node) { n.status.Ledger.Zones[1].KernelID = 250 }, want: [][2]string{{"problem zones", "250"}},
		},
		"a pod that the kubelet never admits": {
			change: func(n *node) {
				n.pods = []*corev1.Pod{pod("new", corev1.PodPending, time.Second), pod("stuck", corev1.PodPending, time.Hour)}
				n.status.Ledger.Counted = []string{"ns/new", "ns/stuck"}
			},
			want: [][2]string{{"problem fingerprint", "not admitted: ns/stuck"}, {"warning fingerprint", "ns/new"}},
		},
		"the agent's view of pods is old": {
			change: func(n *node) {
				n.pods, n.status.Ledger.Counted = []*corev1.Pod{pod("unseen", corev1.PodRunning, time.Hour)}, []string{"ns/gone"}
			},
			want: [][2]string{{"problem fingerprint", "ns/unseen, ns/gone"}},
		},
		"a finished pod under the shared informer": {
			change: func(n *node) {
				n.pods, n.status.InformerMode = []*corev1.Pod{pod("done", corev1.PodSucceeded, time.Hour)}, "Shared"
			},
			want: [][2]string{{"warning fingerprint", "is Dedicated, these finished pods make it differ: ns/done"}},
		},
		"another exporter runs": {
			change: func(n *node) { n.pods = exporter("nfd") }, want: [][2]string{{"problem other-writer", "nfd-topology-updater in namespace ns"}},
		},
		"our image under the other's name": {change: func(n *node) { n.pods = exporter("localhost/topokeeper") }},
		"another exporter beside an agent that does not publish": {change: func(n *node) {
			n.pods, n.status.Sources = exporter("nfd"), []query.Source{{Name: query.SourcePublisher, Off: true}}
		}},
		"the released rule":                           {change: counted("released", "ns/init", "ns/unlisted")},
		"master's rule":                               {change: counted("master")},
		"an agent from before the key":                {change: counted("")},
		"the rule for all pods":                       {change: counted("all", "ns/init", "ns/plain", "ns/unlisted")},
		"an agent that strays from the released rule": {change: counted("released"), want: [][2]string{{"problem fingerprint", "ns/init, ns/unlisted"}}},
		"dra-driver-cpu before any pod has a claim": {change: func(n *node) {
			n.status.Ledger.Kubelet.TopologyPolicy, n.status.Ledger.Kubelet.CPUPolicy = "none", "none"
			n.status.DRADevices = []input.Device{{Driver: "dra.cpu", Zones: []string{"node-0"}}}
		}},
		"a device with no zone by nature": {change: withDevice("devices.kubevirt.io/kvm")},
		"a device with no zone":           {change: withDevice("example.com/token"), want: [][2]string{{"problem devices", "resourcesWithoutZone"}}},
		"that device, once the advice is taken": {change: func(n *node) {
			withDevice("example.com/token")(n)
			n.status.ResourcesWithoutZone = []string{"example.com/token"}
		}},
		"a rejection without the guard":      {change: rejected(time.Minute, false), want: [][2]string{{"warning rejections", "guard.enabled"}}},
		"an old rejection without the guard": {change: rejected(2*time.Hour, false), want: [][2]string{{"warning rejections", "guard.enabled"}}},
		"a rejection despite the guard":      {change: rejected(time.Minute, true), want: [][2]string{{"warning rejections", "the guard does not see"}}},
		"a rejection from before the guard":  {change: rejected(2*time.Hour, true)},
		"a rejected pod that is deleted": {
			change: func(n *node) { n.rejected = []string{"ns/gone", "ns/gone"} }, want: [][2]string{{"warning rejections", "rejected ns/gone set"}},
		},
		"a guarded node with no object": {change: func(n *node) { n.guarded = true }, want: [][2]string{{"problem room", "no NodeResourceTopology"}}},
		"a room that another writer has outdated": {
			change: func(n *node) {
				rejected(2*time.Hour, true)(n)
				n.published.Zones[0].Resources[0].Available.Set(1)
			},
			want: [][2]string{{"problem room", "lets every pod"}},
		},
		"containerd 1.6":   {change: bare("containerd://1.6.36"), want: [][2]string{{"problem nri", "has no NRI"}}},
		"containerd 1.7":   {change: bare("containerd://1.7.27-k3s1"), want: [][2]string{{"warning nri", "enable-nri"}}},
		"containerd 2":     {change: bare("containerd://2.1.0")},
		"an unknown other": {change: bare("docker")},
	} {
		t.Run(name, func(t *testing.T) {
			object := &v1alpha2.NodeResourceTopology{Attributes: v1alpha2.AttributeList{{Name: podfingerprint.Attribute}}}
			n := &node{object: &corev1.Node{}, status: &query.Status{Ledger: ledgertest.New("n", 2, 2, 0).Ledger, Object: object}}
			tc.change(n)
			var got [][2]string
			for i, f := range slices.DeleteFunc(n.check(now), func(f Finding) bool { return f.Status == OK || f.Status == Skipped }) {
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

func TestManyNodes(t *testing.T) {
	var findings []Finding
	for _, status := range nodestest.Many() {
		findings = append(findings, (&node{name: status.Ledger.Node, status: status}).check(time.Now())...)
	}
	var got strings.Builder
	if err := printDiagnosis(&got, &output.Format{}, findings); err != nil {
		t.Fatal(err)
	}
	nodestest.Golden(t, "testdata/many-nodes.txt", got.String())
}
