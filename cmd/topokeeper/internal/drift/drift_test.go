package drift

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/k8stopologyawareschedwg/podfingerprint"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
)

type object = v1alpha2.NodeResourceTopology

const gpu = "example.com/gpu"

// twoZones has 4 CPUs, 100 bytes and 2 GPUs in each zone, all free.
func twoZones() *query.Status {
	s := &query.Status{Ledger: &nrt.Ledger{Kubelet: nrt.Kubelet{CPUPolicy: "static", MemoryPolicy: "Static"}}, Object: &object{}}
	for i := range 2 {
		s.Ledger.Zones = append(s.Ledger.Zones, nrt.Zone{Name: nrt.ZoneName(i), KernelID: i, CPUs: []int{4 * i, 4*i + 1, 4*i + 2, 4*i + 3}})
		s.Object.Zones = append(s.Object.Zones, v1alpha2.Zone{Name: nrt.ZoneName(i), Type: "Node"})
		set(s.Object, i, "cpu", 4, 4, 4)
		set(s.Object, i, "memory", 100, 100, 100)
		set(s.Object, i, gpu, 2, 2, 2)
	}
	return s
}

// set replaces a resource's capacity, allocatable and available. With no amounts it removes the resource.
func set(o *object, zone int, name string, amounts ...int64) {
	list := slices.DeleteFunc(o.Zones[zone].Resources, func(r v1alpha2.ResourceInfo) bool { return r.Name == name })
	if q := func(i int) apiresource.Quantity { return *apiresource.NewQuantity(amounts[i], apiresource.DecimalSI) }; len(amounts) > 0 {
		list = append(list, v1alpha2.ResourceInfo{Name: name, Capacity: q(0), Allocatable: q(1), Available: q(2)})
	}
	slices.SortFunc(list, func(a, b v1alpha2.ResourceInfo) int { return strings.Compare(a.Name, b.Name) })
	o.Zones[zone].Resources = list
}

func hold(s *query.Status, name string, containers ...nrt.Container) {
	s.Ledger.Pods = append(s.Ledger.Pods, nrt.Pod{Namespace: "ml", Name: name, Containers: containers})
}

func signed(method string, pods ...string) v1alpha2.AttributeList {
	signature := podfingerprint.NewFingerprint(0)
	for _, pod := range pods {
		_ = signature.Add("ml", pod)
	}
	return v1alpha2.AttributeList{{Name: podfingerprint.Attribute, Value: signature.Sign()}, {Name: podfingerprint.AttributeMethod, Value: method}}
}

func TestCompare(t *testing.T) {
	const exclusive = podfingerprint.MethodWithExclusiveResources
	for name, tc := range map[string]struct {
		change func(live *object, s *query.Status)
		// want maps each field that differs to the end of its reason.
		want map[string]string
	}{
		"another spelling of a quantity is no difference": {
			func(live *object, _ *query.Status) {
				live.Zones[0].Resources[0].Available = apiresource.MustParse("4000m")
			},
			map[string]string{},
		},
		"NFD's owner, policies and map order": {
			func(live *object, _ *query.Status) {
				live.OwnerReferences, live.TopologyPolicies = []metav1.OwnerReference{{Kind: "Namespace", Name: "nfd"}}, []string{"None"}
				slices.Reverse(live.Zones)
				slices.Reverse(live.Zones[0].Resources)
			},
			map[string]string{"owner": "when the Node does", "topologyPolicies": "every call", "order of zones": "wrong one", "node-1 order of resources": "retry pods"},
		},
		"an init container larger than the app": {
			func(live *object, s *query.Status) {
				hold(s, "a", nrt.Container{Name: "app", CPUs: []int{4}}, nrt.Container{Name: "init", Init: true, CPUs: []int{4, 5, 6}})
				set(live, 1, "cpu", 4, 4, 3)
				set(s.Object, 1, "cpu", 4, 4, 1)
			},
			map[string]string{"node-1 cpu available": "ml/a keeps 2 for an init container, which the kubelet's API does not list"},
		},
		"a cause that is too small is not passed off as the reason": {
			func(_ *object, s *query.Status) {
				hold(s, "a", nrt.Container{Name: "init", Init: true, CPUs: []int{4}})
				set(s.Object, 1, "cpu", 4, 4, 1)
			},
			map[string]string{"node-1 cpu available": "does not add up to the difference: " + lag},
		},
		"a cause in another zone is no cause": {
			func(live *object, s *query.Status) {
				hold(s, "a", nrt.Container{Name: "init", Init: true, CPUs: []int{4}})
				set(live, 0, "cpu", 4, 4, 3)
			},
			map[string]string{"node-0 cpu available": "no known cause: the other exporter may count a finished pod, or " + lag},
		},
		"a pod-level allocation": {
			func(live *object, s *query.Status) {
				block := func(bytes int64) []nrt.Block { return []nrt.Block{{Resource: "memory", Bytes: bytes, Zones: []int{0}}} }
				hold(s, "a", nrt.Container{Memory: block(50)}, nrt.Container{Name: "app", Memory: block(20)})
				set(live, 0, "memory", 100, 100, 80)
				set(s.Object, 0, "memory", 100, 100, 50)
			},
			map[string]string{"node-0 memory available": "ml/a holds 30 at pod level, which the other exporter ignores"},
		},
		"memory and a device on several zones": {
			func(live *object, s *query.Status) {
				hold(s, "a", nrt.Container{
					Name:    "app",
					Memory:  []nrt.Block{{Resource: "memory", Bytes: 120, Zones: []int{0, 1}}},
					Devices: []nrt.Device{{Resource: gpu, ID: "g", Zones: []int{0, 1}}},
				})
				set(live, 1, "memory", 100, 100, 0)
				set(s.Object, 1, "memory", 100, 100, 80)
				set(s.Object, 0, gpu, 2, 2, 1)
			},
			map[string]string{"node-1 memory available": "splits as the kubelet did", "node-0 " + gpu + " available": "once from each"},
		},
		"a count below zero": {
			func(live *object, _ *query.Status) { set(live, 0, gpu, 2, 2, -1) },
			map[string]string{"node-0 " + gpu + " available": "counting something twice"},
		},
		"a late device plugin": {
			func(live *object, _ *query.Status) { set(live, 0, gpu) },
			map[string]string{"node-0 " + gpu: "never reads allocatable again"},
		},
		"fewer devices than at the start": {
			func(_ *object, s *query.Status) { set(s.Object, 0, gpu, 1, 1, 1) },
			map[string]string{"node-0 " + gpu + " capacity": "at its start", "node-0 " + gpu + " allocatable": "at its start", "node-0 " + gpu + " available": "follows from allocatable"},
		},
		"the memory manager is off": {
			func(live *object, s *query.Status) {
				s.Ledger.Kubelet.MemoryPolicy = "None"
				set(live, 0, "memory")
			},
			map[string]string{"node-0 memory": "reject every pod that asks for some"},
		},
		"our own exclusions": {
			func(live *object, s *query.Status) {
				s.Excluded.Resources, s.Excluded.Pods = []string{gpu}, []string{"ml/a"}
				hold(s, "a", nrt.Container{Name: "app", CPUs: []int{1}})
				set(live, 0, "cpu", 4, 4, 3)
				set(s.Object, 0, gpu)
			},
			map[string]string{"node-0 " + gpu: "leaves it out", "node-0 cpu available": "excludes ml/a, which holds 1"},
		},
		"zones are matched by the kernel's number": {
			func(live *object, s *query.Status) {
				s.Ledger.Zones[1].KernelID, live.Zones[1].Name = 8, "node-8"
				live.Zones = append(live.Zones, v1alpha2.Zone{Name: "node-1", Type: "Node"})
			},
			map[string]string{"node-1 name": "keeps the number", "node-1": "of this number"},
		},
		"a fingerprint of all pods": {
			func(live *object, s *query.Status) {
				live.Attributes, s.Object.Attributes = signed("", "a")[:1], signed(exclusive)
			},
			map[string]string{"attribute " + podfingerprint.Attribute: "cause no write", "attribute " + podfingerprint.AttributeMethod: "assumes all"},
		},
		"RTE counts a pod that is still pending": {
			func(live *object, s *query.Status) {
				hold(s, "a", nrt.Container{Name: "app", CPUs: []int{1}})
				hold(s, "pulling", nrt.Container{Name: "app", CPUs: []int{2}})
				live.Attributes, s.Object.Attributes, s.Ledger.Counted = signed(exclusive, "a", "pulling"), signed(exclusive, "a"), []string{"ml/a"}
			},
			map[string]string{"attribute " + podfingerprint.Attribute: "they disagree on ml/pulling"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			status := twoZones()
			live := status.Object.DeepCopy()
			tc.change(live, status)
			got := map[string]string{}
			for _, d := range Compare(live, status) {
				if got[d.Field] = d.Reason; tc.want[d.Field] != "" && strings.HasSuffix(d.Reason, tc.want[d.Field]) {
					got[d.Field] = tc.want[d.Field]
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
