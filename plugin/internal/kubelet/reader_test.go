package kubelet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/topokeeper/topokeeper/nrt"
)

func TestPartialAnswers(t *testing.T) {
	running := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	pods := map[string]*corev1.Pod{"ns/a": running, "ns/b": running, "ns/new": {Status: corev1.PodStatus{Phase: corev1.PodPending}}}
	for name, tc := range map[string]struct {
		listed                 []string
		noCPUs, saved, partial bool
	}{
		"all running pods are listed":          {listed: []string{"a", "b"}},
		"the static policy offers no CPUs":     {listed: []string{"a", "b"}, noCPUs: true, saved: true, partial: true},
		"one is missing, without checkpoints":  {listed: []string{"a"}, partial: true},
		"one is missing, but in a checkpoint":  {listed: []string{"a"}, saved: true},
		"none is listed, though CPUs are held": {saved: true, partial: true},
	} {
		reading := &nrt.Reading{Kubelet: nrt.Kubelet{CPUPolicy: "static"}}
		if !tc.noCPUs {
			reading.Allocatable = &podresources.AllocatableResourcesResponse{CpuIds: []int64{1}}
		}
		if tc.saved {
			reading.Checkpoints.CPUs = map[string]map[string][]int{"b": {"app": {1}}}
		}
		for _, pod := range tc.listed {
			reading.Listed = append(reading.Listed, &podresources.PodResources{Namespace: "ns", Name: pod})
		}
		if err := incomplete(reading, pods, tc.saved); (err != nil) != tc.partial {
			t.Errorf("%s: partial = %v", name, err)
		}
	}
}
