package nrt

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/topokeeper/topokeeper/hardware"
)

const nic = "example.com/nic"

// idleReading is a node whose zones have the kernel IDs 0 and 8. Each has four CPUs,
// 100 bytes of memory on offer and two devices. CPU 0 is reserved.
func idleReading() *Reading {
	return &Reading{
		Node:    "n",
		Kubelet: Kubelet{TopologyPolicy: "restricted", TopologyScope: "pod", CPUPolicy: "static", MemoryPolicy: "Static"},
		Machine: hardware.Machine{Zones: []hardware.Zone{
			{KernelID: 0, CPUs: []int{0, 1, 2, 3}, Memory: 4096, Hugepages: map[int64]int64{1024: 2}, Distances: []int{10, 21}},
			{KernelID: 8, CPUs: []int{4, 5, 6, 7}, Memory: 4096, Distances: []int{21, 10}},
		}},
		Allocatable: &podresources.AllocatableResourcesResponse{
			CpuIds:  []int64{7, 6, 5, 4, 3, 2, 1},
			Memory:  []*podresources.ContainerMemory{bytesOn(100, 0), bytesOn(100, 8)},
			Devices: []*podresources.ContainerDevices{nicOn("a", 0), nicOn("b", 0), nicOn("c", 8), nicOn("d", 8)},
		},
		Pods: map[string]*corev1.Pod{},
	}
}

func topologyOf(ids ...int64) *podresources.TopologyInfo {
	topology := &podresources.TopologyInfo{}
	for _, id := range ids {
		topology.Nodes = append(topology.Nodes, &podresources.NUMANode{ID: id})
	}
	return topology
}

func bytesOn(size uint64, ids ...int64) *podresources.ContainerMemory {
	return &podresources.ContainerMemory{MemoryType: "memory", Size: size, Topology: topologyOf(ids...)}
}

func nicOn(id string, ids ...int64) *podresources.ContainerDevices {
	return &podresources.ContainerDevices{ResourceName: nic, DeviceIds: []string{id}, Topology: topologyOf(ids...)}
}

type listedContainer = podresources.ContainerResources

func holding(parts ...any) *listedContainer {
	c := &listedContainer{Name: "app"}
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			c.Name = part
		case int:
			c.CpuIds = append(c.CpuIds, int64(part))
		case *podresources.ContainerMemory:
			c.Memory = append(c.Memory, part)
		case *podresources.ContainerDevices:
			c.Devices = append(c.Devices, part)
		}
	}
	return c
}

func (r *Reading) list(name string, containers ...*listedContainer) *podresources.PodResources {
	entry := &podresources.PodResources{Namespace: "ns", Name: name, Containers: containers}
	r.Listed = append(r.Listed, entry)
	return entry
}

// bind adds a Guaranteed pod whose UID is its name. Requests are "name=quantity".
func (r *Reading) bind(name string, phase corev1.PodPhase, requests ...string) *corev1.Pod {
	list := corev1.ResourceList{}
	for _, request := range requests {
		key, quantity, _ := strings.Cut(request, "=")
		list[corev1.ResourceName(key)] = resource.MustParse(quantity)
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Requests: list}}}},
		Status:     corev1.PodStatus{Phase: phase, QOSClass: corev1.PodQOSGuaranteed},
	}
	r.Pods["ns/"+name] = pod
	return pod
}

// figures gives a resource as "available/allocatable/capacity" for each zone.
func figures(l *Ledger, name string) string {
	var zones []string
	for _, zone := range l.Zones {
		text := "-"
		if amount, ok := zone.Resources[name]; ok {
			text = fmt.Sprintf("%d/%d/%d", amount.Available, amount.Allocatable, amount.Capacity)
		}
		zones = append(zones, text)
	}
	return strings.Join(zones, " ")
}

func TestAccount(t *testing.T) {
	type want = map[string]string
	withInit := map[string]map[string][]int{"p": {"init": {4, 5, 6}, "app": {4}}}
	for name, tc := range map[string]struct {
		edit func(*Reading)
		want want
	}{
		"an idle node has every hugepage size in every zone": {
			func(*Reading) {},
			want{"cpu": "3/3/4 4/4/4", "memory": "100/100/4096 100/100/4096", "hugepages-1Ki": "0/0/2048 0/0/0", nic: "2/2/2 2/2/2"},
		},
		"with the managers off, ordinary pods still fit": {
			func(r *Reading) { r.Allocatable.CpuIds, r.Allocatable.Memory = nil, nil },
			want{"cpu": "4/4/4 4/4/4", "memory": "2048/2048/4096 4096/4096/4096", "hugepages-1Ki": "2048/2048/2048 0/0/0"},
		},
		"a pod mixes pinned and shared containers, and the API server does not have it": {
			func(r *Reading) { r.list("p", holding(2, 1, 2, bytesOn(30, 0)), holding("logs", bytesOn(5, 8))) },
			want{"cpu": "1/3/4 4/4/4", "memory": "70/100/4096 95/100/4096"},
		},
		"an init container keeps more than the app container": {
			func(r *Reading) {
				r.bind("p", corev1.PodRunning)
				r.list("p", holding(4, bytesOn(10, 8), nicOn("c", 8)))
				r.Checkpoints = Checkpoints{
					CPUs:    withInit,
					Memory:  map[string]map[string][]Block{"p": {"init": {{"memory", 20, []int{8}}}, "app": {{"memory", 10, []int{8}}}}},
					Devices: map[string]map[string][]Device{"p": {"init": {{Resource: nic, ID: "c"}, {Resource: nic, ID: "d"}}}},
				}
			},
			want{"cpu": "3/3/4 1/4/4", "memory": "100/100/4096 70/100/4096", nic: "2/2/2 0/2/2"},
		},
		"so does that of a pod which the API server does not have": {
			func(r *Reading) { r.list("static", holding(4)); r.Checkpoints.CPUs = withInit },
			want{"cpu": "3/3/4 1/4/4"},
		},
		"a static pod is found by its mirror's annotation": {
			func(r *Reading) {
				r.bind("mirror", corev1.PodRunning).Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "p"}
				r.list("mirror", holding())
				r.Checkpoints.CPUs = map[string]map[string][]int{"p": {"init": {4, 5}}}
			},
			want{"cpu": "3/3/4 2/4/4"},
		},
		"a finished pod is free, though listed and in the checkpoint": {
			func(r *Reading) {
				r.bind("p", corev1.PodSucceeded)
				r.list("p", holding(4, bytesOn(10, 8)))
				r.Checkpoints.CPUs = withInit
			},
			want{"cpu": "3/3/4 4/4/4", "memory": "100/100/4096 100/100/4096"},
		},
		"a deleted pod is free, though in the checkpoint": {
			func(r *Reading) { r.Checkpoints.CPUs = withInit },
			want{"cpu": "3/3/4 4/4/4"},
		},
		"a new pod is charged while the API server still shows its finished namesake": {
			func(r *Reading) {
				r.bind("web-0", corev1.PodFailed)
				r.list("web-0", holding(4))
				r.Checkpoints.CPUs = withInit
			},
			want{"cpu": "3/3/4 1/4/4"},
		},
		"a running pod that a starting kubelet does not list keeps its CPUs": {
			func(r *Reading) { r.bind("p", corev1.PodRunning); r.Checkpoints.CPUs = withInit },
			want{"cpu": "3/3/4 1/4/4"},
		},
		"a pod's own allocation is not added to its containers'": {
			func(r *Reading) {
				pod := r.list("p", holding(4, bytesOn(10, 8)))
				pod.CpuIds, pod.Memory = []int64{4, 5}, []*podresources.ContainerMemory{bytesOn(40, 8)}
			},
			want{"cpu": "3/3/4 2/4/4", "memory": "100/100/4096 60/100/4096"},
		},
		"a pool in the checkpoints is charged once, though each container that shares it lists the shared part": {
			func(r *Reading) {
				r.bind("p", corev1.PodRunning)
				r.list("p", holding(4, bytesOn(20, 8)), holding("log", 5, 6, bytesOn(40, 8)), holding("proxy", 5, 6, bytesOn(40, 8)))
				r.Checkpoints.CPUs = map[string]map[string][]int{"p": {"": {4, 5, 6, 7}, "app": {4}, "log": {5, 6}, "proxy": {5, 6}}}
				r.Checkpoints.Memory = map[string]map[string][]Block{"p": {"": {{"memory", 60, []int{8}}}, "log": {{"memory", 40, []int{8}}}}}
			},
			want{"cpu": "3/3/4 0/4/4", "memory": "100/100/4096 40/100/4096"},
		},
		"CPUs that a DRA driver pinned are taken, with the CPU manager off": {
			func(r *Reading) {
				r.Allocatable.CpuIds = nil
				r.bind("p", corev1.PodRunning)
				r.list("p", holding())
				r.ClaimedCPUs = map[string]map[string][]int{"p": {"app": {5, 4}}}
			},
			want{"cpu": "4/4/4 2/4/4"},
		},
		"memory over two zones is charged once, lowest first": {
			func(r *Reading) { r.list("p", holding(bytesOn(120, 8, 0))); r.list("q", holding(bytesOn(30, 0, 8))) },
			want{"memory": "0/100/4096 50/100/4096"},
		},
		"the checkpoint gives the real split, less a finished pod's part": {
			func(r *Reading) {
				r.list("q", holding(bytesOn(60, 0, 8)))
				r.Checkpoints.Charged = map[int]map[string]int64{0: {"memory": 100}, 8: {"memory": 50}}
			},
			want{"memory": "90/100/4096 50/100/4096"},
		},
		"an unhealthy device leaves, whether idle or in use": {
			func(r *Reading) {
				r.Allocatable.Devices = r.Allocatable.Devices[:1]
				r.list("p", holding(nicOn("b", 0), nicOn("c", 8)))
			},
			want{nic: "1/1/1 0/0/0"},
		},
		"a device on two zones is taken from both": {
			func(r *Reading) {
				r.Allocatable.Devices = append(r.Allocatable.Devices, nicOn("e", 0), nicOn("e", 8), nicOn("f", 0, 8))
				r.list("p", holding(nicOn("e", 0)))
			},
			want{nic: "3/4/4 3/4/4"},
		},
		"a device in no zone, or in one that does not exist, is not published": {
			func(r *Reading) {
				r.Allocatable.Devices = []*podresources.ContainerDevices{nicOn("a", -1), nicOn("b", 1), nicOn("c"), {ResourceName: nic, DeviceIds: []string{"d"}}}
				r.list("p", holding(nicOn("a", -1), nicOn("z", 99)))
			},
			want{nic: "- -"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := idleReading()
			tc.edit(r)
			ledger, got := Account(r), want{}
			for resource := range tc.want {
				got[resource] = figures(ledger, resource)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("available/allocatable/capacity (-want +got):\n%s", diff)
			}
		})
	}
}

// Even a kubelet that talks nonsense must give figures in range, and the same object in whatever order it talks.
func TestAccountHoldsForAnyAnswer(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		zone := func() int64 { return []int64{-1, 0, 0, 3, 8, 8}[random.IntN(6)] }
		r := idleReading()
		for i := range random.IntN(8) {
			r.list(fmt.Sprint(i), holding(random.IntN(12)-1, random.IntN(8), bytesOn(random.Uint64N(90), zone(), zone()), nicOn(string(rune('a'+random.IntN(6))), zone())))
		}
		r.Checkpoints.Charged = map[int]map[string]int64{0: {"memory": random.Int64N(300) - 50}, 8: {"memory": random.Int64N(300)}}
		ledger := Account(r)
		for _, zone := range ledger.Zones {
			for name, a := range zone.Resources {
				if a.Available < 0 || a.Available > a.Allocatable || a.Allocatable > a.Capacity {
					t.Fatalf("seed %d: %s in %s is %+v", seed, name, zone.Name, a)
				}
			}
		}
		first, _ := Build(r, ledger, Terms{})
		slices.Reverse(r.Listed)
		slices.Reverse(r.Allocatable.Devices)
		if second, _ := Build(r, Account(r), Terms{}); !SameContent(first, second) {
			t.Fatalf("seed %d: order matters:\n%s", seed, cmp.Diff(first, second))
		}
	}
}

func TestADeviceOnAMissingNodeIsRejectedWhereAlignmentIsRequired(t *testing.T) {
	for name, tc := range map[string]struct {
		devices []*podresources.ContainerDevices
		aligns  bool
	}{
		"no NUMA node":               {[]*podresources.ContainerDevices{nicOn("a")}, true},
		"NUMA node -1":               {[]*podresources.ContainerDevices{nicOn("a", -1)}, false},
		"a NUMA node in a gap":       {[]*podresources.ContainerDevices{nicOn("a", 1)}, false},
		"a real NUMA node beside it": {[]*podresources.ContainerDevices{nicOn("a", -1), nicOn("a", 8)}, true},
	} {
		for policy, strict := range map[string]bool{"none": false, "best-effort": false, "restricted": true, "single-numa-node": true} {
			r := idleReading()
			r.Kubelet.TopologyPolicy, r.Allocatable.Devices = policy, tc.devices
			fit := Account(r).Fit(r.bind("p", corev1.PodPending, "cpu=1", nic+"=1"), nil)
			rejected := fit.Reason == "TopologyAffinityError" && strings.Contains(fit.Why, "NUMA node that does not exist") && len(fit.Shortages) > 0
			if wantRejected := strict && !tc.aligns; rejected != wantRejected || !rejected && fit.Verdict != Fits {
				t.Errorf("%s, under %s: %+v", name, policy, fit)
			}
		}
	}
}
