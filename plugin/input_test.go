//go:build linux

package plugin

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/policies"
)

var sparseMachine = hardware.Machine{Zones: []hardware.Zone{
	{KernelID: 0, CPUs: []int{0, 1}, Distances: []int{10, 20}},
	{KernelID: 8, CPUs: []int{4, 5}, Distances: []int{20, 10}},
}}

// after returns the snapshot in which each named pod's container app has one CPU, or with -1 none.
func after(previous *snapshot, at time.Time, cpus map[string]int64) *snapshot {
	reading := &nrt.Reading{Machine: sparseMachine, Kubelet: nrt.Kubelet{CPUPolicy: "static"}, Pods: map[string]*corev1.Pod{}}
	for name, cpu := range cpus {
		container := &podresources.ContainerResources{Name: "app"}
		if cpu >= 0 {
			container.CpuIds = []int64{cpu}
		}
		reading.Listed = append(reading.Listed, &podresources.PodResources{Namespace: "ns", Name: name, Containers: []*podresources.ContainerResources{container}})
		reading.Pods["ns/"+name] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "uid"}, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	}
	next := *previous
	next.account(reading, nrt.Account(reading), 10*time.Second, time.Now)
	next.assignedAt = at
	next.index(previous)
	return &next
}

func containerOn(pod, uid, name, cpus, mems string) placed {
	return asCreated(&containers.Container{Name: name, CPUs: cpus, Mems: mems, Shares: 1024, Pod: containers.Pod{Namespace: "ns", Name: pod, UID: uid}})
}

func TestPolicyContainer(t *testing.T) {
	s := after(firstSnapshot("n", sparseMachine), time.Time{}, map[string]int64{"db": 5, "web": -1})
	both, far := []string{"node-0", "node-1"}, []string{"node-1"}
	for name, tc := range map[string]struct {
		container placed
		want      policies.Container
	}{
		"pinned, with zones under their dense names": {
			containerOn("db", "uid", "app", "5", "8"),
			policies.Container{Name: "app", CPUs: []int{5}, CPUZones: far, MemoryZones: far, Exclusive: new(true), AssignedCPUs: []int{5}},
		},
		"no cpuset means every CPU": {
			containerOn("web", "uid", "app", "", ""),
			policies.Container{
				Name: "app", CPUs: []int{0, 1, 4, 5}, CPUZones: both, MemoryZones: both, Exclusive: new(false),
				Overlaps: []policies.Overlap{{Owner: "ns/db/app", CPUs: []int{5}}},
			},
		},
		"a later pod of the same name is unknown": {
			containerOn("db", "other", "app", "4", ""),
			policies.Container{Name: "app", CPUs: []int{4}, CPUZones: far, MemoryZones: both},
		},
		"an init container that no checkpoint shows is unknown": {
			containerOn("db", "uid", "init", "4-5,900", ""),
			policies.Container{Name: "init", CPUs: []int{4, 5, 900}, CPUZones: far, MemoryZones: both},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := s.policyContainer(tc.container, corev1.PodQOSGuaranteed)
			if diff := cmp.Diff(&tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestANewOverlapDoesNotHideAnOldOne(t *testing.T) {
	start := time.Now()
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	s := after(firstSnapshot("n", sparseMachine), at(0), map[string]int64{"old": 4})
	s = after(s, at(15), map[string]int64{"old": 4, "new": 5})
	for seconds, want := range map[int]struct {
		settled  bool
		overlaps int
	}{19: {false, 2}, 21: {true, 1}, 36: {true, 2}} {
		c, _ := s.policyContainer(containerOn("web", "uid", "app", "", ""), corev1.PodQOSBurstable)
		if s.markSettled(c, at(-60), at(seconds)); c.Settled != want.settled || len(c.Overlaps) != want.overlaps {
			t.Errorf("at %d s: settled = %t with %v, want %+v", seconds, c.Settled, c.Overlaps, want)
		}
	}
}

func TestCompareFindings(t *testing.T) {
	finding := func(rule, message string) policies.Finding {
		return policies.Finding{Rule: rule, Action: policies.Warn, Message: message}
	}
	holding, appeared, cleared := compareFindings(
		[]policies.Finding{finding("drifts", "80%"), finding("goes", ""), finding("errs", "")},
		policies.Result{Findings: []policies.Finding{finding("drifts", "81%"), finding("comes", "")}, Void: []policies.Void{{Rule: "errs"}}})
	want := [][]policies.Finding{{finding("drifts", "81%"), finding("comes", ""), finding("errs", "")}, {finding("comes", "")}, {finding("goes", "")}}
	if diff := cmp.Diff(want, [][]policies.Finding{holding, appeared, cleared}); diff != "" {
		t.Errorf("holding, appeared, cleared (-want +got):\n%s", diff)
	}
}
