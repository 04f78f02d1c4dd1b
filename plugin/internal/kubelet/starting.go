package kubelet

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/nrt"
)

// errListsNothing is never a settled state: a kubelet that has its pods lists them.
var errListsNothing = errors.New("the kubelet is starting, and lists none of its running pods yet")

// incomplete says what a kubelet that is still starting has left out of a reading.
// Pods are the API server's, and haveCheckpoints says that the checkpoints were read.
func incomplete(reading *nrt.Reading, pods map[string]*corev1.Pod, haveCheckpoints bool) error {
	pinsCPUs, pinsMemory := reading.Kubelet.CPUPolicy == "static", reading.Kubelet.MemoryPolicy == "Static"
	listed := make(map[string]*podresources.PodResources, len(reading.Listed))
	for _, pod := range reading.Listed {
		listed[pod.GetNamespace()+"/"+pod.GetName()] = pod
	}

	// With the checkpoints, the API server's pods are charged whether they are listed or not.
	// But an operator may have deleted those, and then the kubelet assigns to each pod anew.
	unlisted, unassigned := 0, 0
	for key, pod := range pods {
		active := pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodPending && pod.Status.StartTime != nil
		if !active || pod.DeletionTimestamp != nil {
			continue
		}
		if listed[key] == nil {
			unlisted++
		}
		if pinsCPUs && lacksCPUs(pod, listed[key], &reading.Checkpoints) || pinsMemory && lacksMemory(pod, listed[key], &reading.Checkpoints) {
			unassigned++
		}
	}

	switch {
	case len(listed) == 0 && unassigned > 0:
		return errListsNothing
	case pinsCPUs && len(reading.Allocatable.GetCpuIds()) == 0 || pinsMemory && len(reading.Allocatable.GetMemory()) == 0:
		return errors.New("the kubelet is starting, and offers no CPUs or memory yet")
	case unlisted > 0 && (len(listed) == 0 || !haveCheckpoints):
		return fmt.Errorf("the kubelet is starting, and does not list %d of its pods yet", unlisted)
	case unassigned > 0:
		return fmt.Errorf("the kubelet is starting, and has not given %d running pods their CPUs and memory yet", unassigned)
	}
	return nil
}

// lacksCPUs says that a container is entitled to exclusive CPUs, and neither the list nor the checkpoint shows any.
func lacksCPUs(pod *corev1.Pod, entry *podresources.PodResources, saved *nrt.Checkpoints) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(spec corev1.Container) bool {
		hasCPUs := func(c *podresources.ContainerResources) bool {
			return c.GetName() == spec.Name && len(c.GetCpuIds()) > 0
		}
		return ruleinput.EntitledCPUs(pod, spec.Name) > 0 &&
			len(saved.CPUs[nrt.KubeletUID(pod)][spec.Name]) == 0 && !slices.ContainsFunc(entry.GetContainers(), hasCPUs)
	})
}

// lacksMemory says the same of a Guaranteed pod's pinned memory.
func lacksMemory(pod *corev1.Pod, entry *podresources.PodResources, saved *nrt.Checkpoints) bool {
	hasMemory := func(c *podresources.ContainerResources) bool { return len(c.GetMemory()) > 0 }
	return pod.Status.QOSClass == corev1.PodQOSGuaranteed && pod.Spec.Resources == nil &&
		len(saved.Memory[nrt.KubeletUID(pod)]) == 0 && !slices.ContainsFunc(entry.GetContainers(), hasMemory)
}
