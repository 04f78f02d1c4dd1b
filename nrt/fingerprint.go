package nrt

import (
	"slices"
	"strings"

	"github.com/k8stopologyawareschedwg/podfingerprint"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// countedPods returns the pods that the scheduler counts, given the resource names that it will see.
//
// It adds those that are bound and await admission. The scheduler does not count
// them, so nothing matches, and it keeps their reservation until they are charged.
func countedPods(r *Reading, ledger *Ledger, published []string, sharedInformer bool) []string {
	var counted []string
	for key, pod := range r.Pods {
		var counts bool
		switch pod.Status.Phase {
		case corev1.PodPending, "":
			counts = !wasAdmitted(pod) && pod.DeletionTimestamp == nil && !ledger.hasAdmitted(pod)
		case corev1.PodRunning:
			counts = true
		default:
			counts = !sharedInformer
		}
		if counts && asksExclusive(pod, published) {
			counted = append(counted, key)
		}
	}
	slices.Sort(counted)
	return counted
}

func (l *Ledger) hasAdmitted(object *corev1.Pod) bool {
	uid := KubeletUID(object)
	return slices.ContainsFunc(l.Pods, func(pod Pod) bool { return pod.UID == uid && !pod.Admitting })
}

// asksExclusive is the scheduler's test, which reads the spec and not what the kubelet assigned.
func asksExclusive(pod *corev1.Pod, published []string) bool {
	guaranteed := pod.Status.QOSClass == corev1.PodQOSGuaranteed
	for _, container := range lastingContainers(pod) {
		if memory := container.Resources.Requests[corev1.ResourceMemory]; guaranteed && memory.Sign() > 0 {
			return true
		}
		for key, quantity := range container.Resources.Requests {
			var exclusive bool
			switch name := string(key); {
			case name == cpuName:
				exclusive = guaranteed && isWhole(&quantity)
			case isHugepages(name):
				exclusive = guaranteed && quantity.Sign() > 0
			case strings.Contains(name, "/") && !strings.Contains(name, corev1.ResourceDefaultNamespacePrefix):
				exclusive = slices.Contains(published, name)
			}
			if exclusive {
				return true
			}
		}
	}
	return false
}

func isWhole(cpus *resource.Quantity) bool {
	return cpus.Sign() > 0 && cpus.MilliValue()%1000 == 0
}

func signPods(keys []string) string {
	sum := podfingerprint.NewFingerprint(len(keys))
	for _, key := range keys {
		namespace, name, _ := strings.Cut(key, "/")
		_ = sum.Add(namespace, name) // It always returns nil.
	}
	return sum.Sign()
}
