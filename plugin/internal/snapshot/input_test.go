package snapshot

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/policies/input"
)

var sparseMachine = hardware.Machine{Zones: []hardware.Zone{
	{KernelID: 0, CPUs: []int{0, 1}, Cores: [][]int{{0}, {1}}, Distances: []int{10, 20}},
	{KernelID: 8, CPUs: []int{4, 5}, Cores: [][]int{{4, 5}}, Distances: []int{20, 10}},
}}

// listed gives, for each running pod, what the kubelet lists of its container app.
type listed map[string]*podresources.ContainerResources

func onCPUs(cpus ...int64) *podresources.ContainerResources {
	return &podresources.ContainerResources{CpuIds: cpus}
}

func (l listed) reading() *nrt.Reading {
	reading := &nrt.Reading{Machine: sparseMachine, Kubelet: nrt.Kubelet{CPUPolicy: "static"}, Pods: map[string]*corev1.Pod{}}
	for name, container := range l {
		container.Name = "app"
		reading.Listed = append(reading.Listed, &podresources.PodResources{Namespace: "ns", Name: name, Containers: []*podresources.ContainerResources{container}})
		reading.Pods["ns/"+name] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "uid"}, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	}
	return reading
}

func unread() *Snapshot { return First(&nrt.Reading{Machine: sparseMachine}) }

func after(previous *Snapshot, at time.Time, reading *nrt.Reading) *Snapshot {
	return previous.Next(Update{Reading: reading, Ledger: nrt.Account(reading), AssignedAt: at, Reconcile: 10 * time.Second})
}

func containerOn(pod, uid, name, cpus, mems string) Observed {
	return Observed{
		Container: &containers.Container{
			Name: name, CPUs: cpus, Mems: mems, Shares: 1024, Pod: containers.Pod{Namespace: "ns", Name: pod, UID: uid, QOS: corev1.PodQOSGuaranteed},
		},
		LocatePCI: func(address string) (hardware.Slot, bool) {
			return hardware.Slot{Root: "pci0000:80", KernelID: 8}, address == "0000:81:00.0"
		},
	}
}

func parsePod(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestContainer(t *testing.T) {
	inZone8 := &podresources.TopologyInfo{Nodes: []*podresources.NUMANode{{ID: 8}}}
	s := after(unread(), time.Time{}, listed{"db": onCPUs(5), "web": onCPUs(), "nic": {
		Memory:  []*podresources.ContainerMemory{{MemoryType: "hugepages-1Gi", Size: 2 << 30, Topology: inZone8}},
		Devices: []*podresources.ContainerDevices{{ResourceName: "a/nic", DeviceIds: []string{"0000:81:00.0"}}},
	}}.reading())
	near, far, both := []string{"node-0"}, []string{"node-1"}, []string{"node-0", "node-1"}
	noMemory, noDevices := map[string]map[string]string{}, []input.Device{}
	with := func(c Observed, edit func(*Observed)) Observed {
		edit(&c)
		return c
	}
	for name, tc := range map[string]struct {
		container Observed
		want      input.Container
	}{
		"pinned, with zones named by position": {
			containerOn("db", "uid", "app", "5", "8"),
			input.Container{
				CPUs: []int{5}, CPUZones: far, MemoryZones: far, Exclusive: new(true), AssignedCPUs: []int{5}, SharesCore: new(true),
				PinnedMemory: noMemory, Devices: noDevices,
			},
		},
		"no cpuset means every CPU": {
			containerOn("web", "uid", "app", "", ""),
			input.Container{
				CPUs: []int{0, 1, 4, 5}, CPUZones: both, MemoryZones: both, Exclusive: new(false), PinnedMemory: noMemory, Devices: noDevices,
				Overlaps: []input.Overlap{{Owner: "ns/db/app", CPUs: []int{5}}},
			},
		},
		"a later pod of the same name is unknown": {
			containerOn("db", "other", "app", "4", ""),
			input.Container{CPUs: []int{4}, CPUZones: far, MemoryZones: both},
		},
		"an init container that no checkpoint shows is unknown": {
			containerOn("db", "uid", "init", "4-5,900", ""),
			input.Container{CPUs: []int{4, 5, 900}, CPUZones: far, MemoryZones: both},
		},
		"the cgroup overrules the runtime, and measures are passed on": {
			with(containerOn("web", "uid", "app", "4", "8"), func(c *Observed) {
				c.Cgroup, c.Locality = &Cpuset{[]int{1}, []int{0}}, &input.Locality{MemoryBytes: 1}
			}),
			input.Container{
				CPUs: []int{1}, CPUZones: near, MemoryZones: near, Exclusive: new(false), PinnedMemory: noMemory, Devices: noDevices,
				Locality: &input.Locality{MemoryBytes: 1},
			},
		},
		"hugepages by zone, and a device that sysfs places": {
			containerOn("nic", "uid", "app", "4", "8"),
			input.Container{
				CPUs: []int{4}, CPUZones: far, MemoryZones: far, Exclusive: new(false),
				PinnedMemory: map[string]map[string]string{"node-1": {"hugepages-1Gi": "2Gi"}},
				Devices:      []input.Device{{Resource: "a/nic", ID: "0000:81:00.0", Zone: "node-1", Zones: far, PCIeRoot: "pci0000:80"}},
			},
		},
		"one that the static manager has lost is entitled to CPUs and has none": {
			with(containerOn("web", "uid", "app", "0-1", ""), func(c *Observed) {
				c.Object = parsePod(t, `{spec: {containers: [{name: app, resources: {requests: {cpu: "2"}}}]}, status: {qosClass: Guaranteed}}`)
			}),
			input.Container{
				Type: input.AppContainer, Resources: &input.Resources{Requests: map[string]string{"cpu": "2"}, Limits: map[string]string{}}, EntitledCPUs: 2,
				CPUs: []int{0, 1}, CPUZones: near, MemoryZones: both, Exclusive: new(false), PinnedMemory: noMemory, Devices: noDevices,
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			tc.want.Name, tc.want.Settled, tc.want.CPUCounts = tc.container.Name, true, map[string]int{}
			for _, cpu := range tc.want.CPUs {
				if zone, online := map[int]string{0: "node-0", 1: "node-0", 4: "node-1", 5: "node-1"}[cpu]; online {
					tc.want.CPUCounts[zone]++
				}
			}
			if diff := cmp.Diff(&tc.want, s.Input(input.AtAudit, tc.container, time.Now()).Container); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAContainerInItsPodsPoolHasWhatTheOthersLeave(t *testing.T) {
	reading := listed{"db": onCPUs()}.reading()
	reading.Listed[0].CpuIds = []int64{1, 4, 5}
	reading.Listed[0].Containers = append(reading.Listed[0].Containers, &podresources.ContainerResources{Name: "main", CpuIds: []int64{1}})
	got := after(unread(), time.Time{}, reading).Input(input.AtNode, containerOn("db", "uid", "app", "4-5", ""), time.Now()).Container
	if !*got.Exclusive || !cmp.Equal(got.AssignedCPUs, []int{4, 5}) || got.Overlaps != nil {
		t.Errorf("rules see %+v", got)
	}
}

func TestUnpinnedPodsAskForHugepagesAndAreChargedNone(t *testing.T) {
	inZone8 := &podresources.TopologyInfo{Nodes: []*podresources.NUMANode{{ID: 8}}}
	reading := listed{"burstable": onCPUs(), "plain": onCPUs(), "pinned": {
		Memory: []*podresources.ContainerMemory{{MemoryType: "hugepages-2Mi", Size: 2 << 20, Topology: inZone8}},
	}}.reading()
	for _, name := range []string{"ns/burstable", "ns/pinned"} {
		reading.Pods[name].Spec = parsePod(t, `{spec: {containers: [{name: app, resources: {limits: {hugepages-2Mi: 2Mi}}}]}}`).Spec
	}
	s := after(unread(), time.Time{}, reading)
	if small, large := s.Unpinned("hugepages-2Mi"), s.Unpinned("hugepages-1Gi"); !cmp.Equal(small, []string{"ns/burstable"}) || large != nil {
		t.Errorf("Unpinned = %q and %q", small, large)
	}
}

func TestSharesCore(t *testing.T) {
	for name, tc := range map[string]struct {
		pods listed
		want bool
	}{
		"it has both threads":             {listed{"db": onCPUs(4, 5)}, false},
		"its core has one thread":         {listed{"db": onCPUs(1), "other": onCPUs(0)}, false},
		"another pod has the sibling":     {listed{"db": onCPUs(4), "other": onCPUs(5)}, true},
		"the shared pool has the sibling": {listed{"db": onCPUs(4)}, true},
	} {
		s := after(unread(), time.Time{}, tc.pods.reading())
		if got := s.Input(input.AtNode, containerOn("db", "uid", "app", "", ""), time.Now()).Container.SharesCore; *got != tc.want {
			t.Errorf("%s: sharesCore = %t", name, *got)
		}
	}
}

func TestPodJoinsTheRuntimeAndTheAPIServer(t *testing.T) {
	known := containers.Pod{Namespace: "ns", Name: "db", UID: "uid", Labels: map[string]string{"a": "old", "b": "runtime"}, QOS: corev1.PodQOSBurstable}
	want := &input.Pod{Namespace: "ns", Name: "db", UID: "uid", Labels: known.Labels, QOS: "Burstable"}
	if diff := cmp.Diff(want, Pod(known, nil, nil)); diff != "" {
		t.Errorf("without the object (-want +got):\n%s", diff)
	}
	object := parsePod(t, `
metadata:
  labels: {a: new}
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: other, uid: c}, {apiVersion: batch/v1, kind: Job, name: train, uid: j, controller: true}]
spec: {serviceAccountName: runner, priorityClassName: high, runtimeClassName: kata}`)
	want = &input.Pod{
		Namespace: "ns", Name: "db", UID: "uid", Labels: map[string]string{"a": "new", "b": "runtime"}, QOS: "Burstable",
		NodeSelector: map[string]string{}, Claims: []string{}, ServiceAccount: "runner", PriorityClass: "high", RuntimeClass: "kata",
		Owner: &input.Owner{APIVersion: "batch/v1", Kind: "Job", Name: "train"}, NamespaceLabels: map[string]string{"team": "ml"},
	}
	if diff := cmp.Diff(want, Pod(known, object, want.NamespaceLabels)); diff != "" {
		t.Errorf("with the object (-want +got):\n%s", diff)
	}
}

func TestANewOverlapDoesNotHideAnOldOne(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(1e9+seconds, 0) }
	s := after(unread(), at(0), listed{"old": onCPUs(4)}.reading())
	s = after(s, at(15), listed{"old": onCPUs(4), "new": onCPUs(5)}.reading())
	for seconds, want := range map[int64]struct {
		settled  bool
		overlaps int
	}{19: {false, 2}, 21: {true, 1}, 36: {true, 2}} {
		c := s.Input(input.AtAudit, containerOn("web", "uid", "app", "", ""), at(seconds)).Container
		if c.Settled != want.settled || len(c.Overlaps) != want.overlaps {
			t.Errorf("at %d s: settled = %t with %v, want %+v", seconds, c.Settled, c.Overlaps, want)
		}
	}
}

func TestNext(t *testing.T) {
	first := after(unread(), time.Time{}, listed{"db": onCPUs(5)}.reading())
	leaving := listed{"db": onCPUs(5)}.reading()
	leaving.Pods["ns/db"].DeletionTimestamp = &metav1.Time{}
	type outcome struct{ Reassigned, InFlux, NewNode bool }
	for name, tc := range map[string]struct {
		update Update
		want   outcome
	}{
		"nothing changed":            {Update{Reading: listed{"db": onCPUs(5)}.reading()}, outcome{}},
		"the kubelet is down":        {Update{Kubelet: KubeletFailed}, outcome{}},
		"a shared pod came":          {Update{Reading: listed{"db": onCPUs(5), "web": onCPUs()}.reading()}, outcome{}},
		"a CPU changed hands":        {Update{Reading: listed{"cache": onCPUs(5)}.reading()}, outcome{Reassigned: true}},
		"a pod is being deleted":     {Update{Reading: leaving}, outcome{InFlux: true}},
		"the Node object has a name": {Update{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}}, outcome{NewNode: true}},
	} {
		if tc.update.Reading != nil {
			tc.update.Ledger = nrt.Account(tc.update.Reading)
		}
		next := first.Next(tc.update)
		if got := (outcome{next.Reassigned, next.InFlux, next.Node != first.Node}); got != tc.want || !next.Known || len(next.Ledger.Pods) == 0 {
			t.Errorf("%s: %+v with %d pods, want %+v", name, got, len(next.Ledger.Pods), tc.want)
		}
	}
}

func TestClaimedCPUsAreExclusiveAndOutlastARestart(t *testing.T) {
	claim := []*podresources.DynamicResource{{ClaimName: "cpus", ClaimResources: []*podresources.ClaimResource{{DriverName: cpuDriver}}}}
	c := containerOn("db", "uid", "app", "4-5", "")
	s := unread()
	for _, step := range []struct {
		what    string
		running []*containers.Container
		free    int64
	}{{"before its creation", nil, 2}, {"while it runs", []*containers.Container{c.Container}, 0}, {"between two runs", nil, 0}} {
		reading := listed{"db": {DynamicResources: claim}}.reading()
		reading.Kubelet.CPUPolicy = "none"
		reading.ClaimedCPUs = s.ClaimedCPUs(reading, func() []*containers.Container { return step.running })
		s = after(s, time.Time{}, reading)
		got := s.Input(input.AtNode, c, time.Now()).Container
		if free := s.Ledger.Zones[1].Resources["cpu"].Available; free != step.free || !*got.Exclusive || !cmp.Equal(got.AssignedCPUs, []int{4, 5}) {
			t.Errorf("%s: %d CPUs are free, and rules see %+v", step.what, free, got)
		}
	}
	if left := s.ClaimedCPUs(listed{}.reading(), nil); left != nil {
		t.Errorf("after the pod has gone: %v", left)
	}
}
