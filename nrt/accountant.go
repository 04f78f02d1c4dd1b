package nrt

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// Accountant takes one reading after another, and works out only the pods that differ. Its
// ledgers share the others. It knows a pod's entry, object and checkpoints again by their
// addresses, so none may be edited once it has been read. The zero value is ready for one goroutine.
type Accountant struct {
	at      positions
	settled map[*podresources.PodResources]*settledPod
}

// settledPod is a pod's account, with all that it was worked out from besides its entry in the kubelet's list.
type settledPod struct {
	pod    Pod
	key    string
	object *corev1.Pod
	cpus   map[string][]int
	memory map[string][]Block
}

// settle leaves out a pod with devices, whose health is not its own matter.
func (a *Accountant) settle(entry *podresources.PodResources, pod Pod, object *corev1.Pod, r *Reading) {
	if !slices.ContainsFunc(pod.Containers, func(c Container) bool { return len(c.Devices) > 0 }) {
		a.settled[entry] = &settledPod{pod, pod.Key(), object, r.Checkpoints.CPUs[pod.UID], r.Checkpoints.Memory[pod.UID]}
	}
}

func (s *settledPod) holdsFor(r *Reading) bool {
	saved := &r.Checkpoints
	return r.Pods[s.key] == s.object && sameMap(saved.CPUs[s.pod.UID], s.cpus) && sameMap(saved.Memory[s.pod.UID], s.memory) && saved.Devices[s.pod.UID] == nil
}

func sameMap[V any](a, b map[string]V) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}
