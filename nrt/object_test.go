package nrt

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestBuild(t *testing.T) {
	r := idleReading()
	r.Kubelet.TopologyOptions = map[string]string{"max-allowable-numa-nodes": "34"}
	r.bind("p", corev1.PodRunning, "cpu=1")
	r.list("p", holding(4, nicOn("c", 8)))
	r.bind("hidden", corev1.PodRunning, "cpu=1")
	r.list("hidden", holding(5))
	object, counted := Build(r, Account(r), Terms{NodeUID: "u", ExcludedResources: []string{nic}, ExcludedPods: []string{"ns/hidden"}})

	want, err := yaml.YAMLToJSON([]byte(`
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata:
  name: "n"
  labels: {app.kubernetes.io/managed-by: topokeeper}
  ownerReferences: [{apiVersion: v1, kind: Node, name: "n", uid: u}]
attributes:
- {name: topologyManagerPolicy, value: restricted}
- {name: topologyManagerScope, value: pod}
- {name: topologyManagerMaxNUMANodes, value: "34"}
- {name: cpuManagerPolicy, value: static}
- {name: memoryManagerPolicy, value: Static}
- {name: nodeTopologyPodsFingerprint, value: ` + signPods([]string{"ns/p", "ns/hidden"}) + `}
- {name: nodeTopologyPodsFingerprintMethod, value: with-exclusive-resources}
zones:
- name: node-0
  type: Node
  attributes: [{name: kernelID, value: "0"}]
  costs: [{name: node-0, value: 10}, {name: node-1, value: 21}]
  resources:
  - {name: cpu, capacity: "4", allocatable: "3", available: "3"}
  - {name: memory, capacity: "4096", allocatable: "100", available: "100"}
  - {name: hugepages-1Ki, capacity: "2048", allocatable: "0", available: "0"}
- name: node-1
  type: Node
  attributes: [{name: kernelID, value: "8"}]
  costs: [{name: node-0, value: 21}, {name: node-1, value: 10}]
  resources:
  - {name: cpu, capacity: "4", allocatable: "4", available: "3"}
  - {name: memory, capacity: "4096", allocatable: "100", available: "100"}
  - {name: hugepages-1Ki, capacity: "0", allocatable: "0", available: "0"}
`))
	wantText, wantErr := yaml.JSONToYAML(want)
	if _, err := ReadRoom(object); err != nil || len(object.Annotations) != 1 {
		t.Errorf("the annotations are %q, want only a valid room: %v", object.Annotations, err)
	}
	object.Annotations = nil
	got, gotErr := yaml.Marshal(object)
	if err != nil || wantErr != nil || gotErr != nil {
		t.Fatal(err, wantErr, gotErr)
	}
	if diff := cmp.Diff(string(wantText), string(got)); diff != "" {
		t.Errorf("Build (-want +got):\n%s", diff)
	}
	if !slices.Equal(counted, []string{"ns/hidden", "ns/p"}) {
		t.Errorf("counted = %v; an excluded pod stays in the fingerprint", counted)
	}
}

func TestCountedPods(t *testing.T) {
	const whole, memory = "cpu=2", "memory=10"
	burstable := func(pod *corev1.Pod) *corev1.Pod { pod.Status.QOSClass = corev1.PodQOSBurstable; return pod }
	asInit := func(pod *corev1.Pod, policy *corev1.ContainerRestartPolicy) {
		pod.Spec.InitContainers, pod.Spec.Containers = pod.Spec.Containers, nil
		pod.Spec.InitContainers[0].RestartPolicy = policy
	}
	for name, edit := range map[string]func(*Reading, *Terms){
		"counts: fractional CPUs with memory":                   func(r *Reading, _ *Terms) { r.bind("p", corev1.PodRunning, "cpu=500m", memory) },
		"counts under all: Burstable":                           func(r *Reading, _ *Terms) { burstable(r.bind("p", corev1.PodRunning, whole, memory)) },
		"counts: Burstable with a device":                       func(r *Reading, _ *Terms) { burstable(r.bind("p", corev1.PodRunning, nic+"=1")) },
		"counts under released: a device that is not published": func(r *Reading, _ *Terms) { burstable(r.bind("p", corev1.PodRunning, "example.com/dongle=1")) },
		"counts under released: a device that is excluded": func(r *Reading, terms *Terms) {
			burstable(r.bind("p", corev1.PodRunning, nic+"=1"))
			terms.ExcludedResources = []string{nic}
		},
		"counts under released: only an init container asks": func(r *Reading, _ *Terms) { asInit(burstable(r.bind("p", corev1.PodRunning, nic+"=1")), nil) },
		"counts: a sidecar asks": func(r *Reading, _ *Terms) {
			asInit(burstable(r.bind("p", corev1.PodRunning, nic+"=1")), new(corev1.ContainerRestartPolicyAlways))
		},
		"counts: finished, for a dedicated informer": func(r *Reading, _ *Terms) { r.bind("p", corev1.PodFailed, whole) },
		"not: finished, for a shared informer":       func(r *Reading, terms *Terms) { r.bind("p", corev1.PodFailed, whole); terms.SharedInformer = true },
		"not: unknown to the API server":             func(r *Reading, _ *Terms) { r.list("p", holding(4)) },
		"counts: bound, and not yet listed":          func(r *Reading, _ *Terms) { r.bind("p", corev1.PodPending, whole) },
		"counts: listed, with nothing assigned yet":  func(r *Reading, _ *Terms) { r.bind("p", corev1.PodPending, whole); r.list("p", holding()) },
		"counts: has its CPUs, and not yet its memory": func(r *Reading, _ *Terms) {
			r.bind("p", corev1.PodPending, whole, memory)
			r.list("p", holding(4, 5))
			r.Checkpoints.Charged = map[int]map[string]int64{0: {}}
		},
		"counts: listed, and not yet given its device": func(r *Reading, _ *Terms) {
			burstable(r.bind("p", corev1.PodPending, nic+"=1"))
			r.list("p", holding())
		},
		"not: admitted, and pulling its image": func(r *Reading, _ *Terms) {
			r.bind("p", corev1.PodPending, whole, memory)
			r.list("p", holding(4, 5, bytesOn(10, 8)))
		},
		"not: admitted by a kubelet that pins nothing": func(r *Reading, _ *Terms) {
			r.Allocatable.CpuIds, r.Allocatable.Memory = nil, nil
			r.bind("p", corev1.PodPending, whole, memory)
			r.list("p", holding())
		},
		"not: deleted before admission": func(r *Reading, _ *Terms) {
			r.bind("p", corev1.PodPending, whole).DeletionTimestamp = new(metav1.Now())
		},
	} {
		t.Run(name, func(t *testing.T) {
			// Each rule counts the pods of the one before it, and more.
			rules := []string{"master", "released", "", "all"}
			verdict, _, _ := strings.Cut(name, ":")
			first := map[string]int{"counts": 0, "counts under released": 1, "counts under all": 3, "not": len(rules)}[verdict]
			for i, rule := range rules {
				r, terms := idleReading(), Terms{FingerprintRule: rule}
				edit(r, &terms)
				object, counted := Build(r, Account(r), terms)
				if (len(counted) == 1) != (i >= first) {
					t.Errorf("under the rule %q, counted = %v", rule, counted)
				}
				if method := object.Attributes[len(object.Attributes)-1].Value; (method == "all") != (rule == "all") {
					t.Errorf("under the rule %q, the method is %s", rule, method)
				}
			}
		})
	}
}

func TestUnknownCostsAreLeftOut(t *testing.T) {
	r := idleReading()
	r.Machine.Zones[0].Distances, r.Machine.Zones[1].Distances = []int{10, 0}, []int{21, 21, 10}
	object, _ := Build(r, Account(r), Terms{})
	got := []v1alpha2.CostList{object.Zones[0].Costs, object.Zones[1].Costs}
	if diff := cmp.Diff([]v1alpha2.CostList{{{Name: "node-0", Value: 10}}, nil}, got); diff != "" {
		t.Errorf("costs (-want +got):\n%s", diff)
	}
	r.Machine.Zones[1].Distances = []int{21, 10}
	r.Kubelet.TopologyOptions = map[string]string{closestOption: "true"}
	if fit := Account(r).Fit(r.bind("p", corev1.PodPending, nic+"=1"), nil); fit.Verdict != CannotTell {
		t.Errorf("the closest zones were chosen without their distances: %+v", fit)
	}
}

func TestKernelZoneNamesAreUsedEverywhere(t *testing.T) {
	r := idleReading()
	r.KernelZoneNames = true
	r.list("holder", holding(nicOn("a", 0)))
	ledger := Account(r)
	object, _ := Build(r, ledger, Terms{ExcludedPods: []string{"ns/holder"}})
	fits, tooLarge := ledger.Fit(r.bind("p", corev1.PodPending, nic+"=2"), nil), ledger.Fit(r.bind("q", corev1.PodPending, "cpu=1", nic+"=3"), nil)
	got := []string{ledger.Zones[1].Name, object.Zones[1].Name, object.Zones[0].Costs[1].Name, fits.Placements[0].Zones[0], tooLarge.Shortages[1].Zones[0]}
	if diff := cmp.Diff(slices.Repeat([]string{"node-8"}, len(got)), got); diff != "" {
		t.Errorf("names (-want +got):\n%s", diff)
	}
}
