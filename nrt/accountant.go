package nrt

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// Accountant takes one reading after another, and works out only the pods that differ. Its ledgers
// share the other pods. It recognises a pod's entry, object and checkpoints by their addresses,
// so none of those may be edited once it has been read. The zero value is ready for one goroutine.
type Accountant struct {
	positions zonePositions
	settled   map[*podresources.PodResources]*settledPod
	last      *Ledger
}

// settledPod is an admitted pod's account, with all that it was worked out from besides its entry in the kubelet's list.
type settledPod struct {
	pod    Pod
	key    string
	object *corev1.Pod
	cpus   map[string][]int
	memory map[string][]Block
}

// settle remembers a pod's account, unless it has devices or claimed CPUs. Those change without a change of the pod.
func (a *Accountant) settle(entry *podresources.PodResources, pod Pod, object *corev1.Pod, r *Reading) {
	if !slices.ContainsFunc(pod.Containers, func(c Container) bool { return len(c.Devices) > 0 }) && r.ClaimedCPUs[pod.UID] == nil {
		a.settled[entry] = &settledPod{pod, pod.Key(), object, r.Checkpoints.CPUs[pod.UID], r.Checkpoints.Memory[pod.UID]}
	}
}

func (s *settledPod) holdsFor(r *Reading) bool {
	saved, uid := &r.Checkpoints, s.pod.UID
	return r.Pods[s.key] == s.object && sameMap(saved.CPUs[uid], s.cpus) && sameMap(saved.Memory[uid], s.memory) &&
		saved.Devices[uid] == nil && r.ClaimedCPUs[uid] == nil
}

// sameLedger compares the pods one by one, which is quick for those that the two share.
func sameLedger(a, b *Ledger) bool {
	if len(a.Pods) != len(b.Pods) {
		return false
	}
	for i := range a.Pods {
		if !reflect.DeepEqual(&a.Pods[i], &b.Pods[i]) {
			return false
		}
	}
	restOfA, restOfB := *a, *b
	restOfA.Pods, restOfB.Pods = nil, nil
	return reflect.DeepEqual(&restOfA, &restOfB)
}

func sameMap[V any](a, b map[string]V) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}
