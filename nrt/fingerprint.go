package nrt

import (
	"slices"
	"strings"

	"github.com/k8stopologyawareschedwg/podfingerprint"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/topokeeper/topokeeper/nrt/internal/admit"
)

// The values of [Terms.FingerprintRule], besides the default.
const (
	ruleMaster = "master"
	ruleAll    = "all"
)

// countedPods returns the pods that the scheduler counts, given the resource names that it will see.
//
// It adds those that are bound and await admission. The scheduler does not count
// them, so nothing matches, and it keeps their reservation until they are charged.
func countedPods(r *Reading, ledger *Ledger, published []string, terms Terms) []string {
	var counted []string
	for key, pod := range r.Pods {
		var counts bool
		switch pod.Status.Phase {
		case corev1.PodPending, "":
			counts = !wasAdmitted(pod) && pod.DeletionTimestamp == nil && !ledger.hasAdmitted(pod)
		case corev1.PodRunning:
			counts = true
		default:
			counts = !terms.SharedInformer
		}
		if counts && (terms.FingerprintRule == ruleAll || asksExclusive(pod, published, terms.FingerprintRule)) {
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
// Tagged releases look at every container and every extended resource. Master
// overlooks plain init containers, and resources that the object does not list.
func asksExclusive(pod *corev1.Pod, published []string, rule string) bool {
	guaranteed := pod.Status.QOSClass == corev1.PodQOSGuaranteed
	if guaranteed && pod.Spec.Resources == nil {
		return true // Each of its containers asks for memory.
	}
	lists := [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers}
	if rule == ruleMaster {
		lists[0], lists[1] = lastingContainers(pod), nil
	}
	for _, containers := range lists {
		for i := range containers {
			if requestsExclusive(containers[i].Resources.Requests, guaranteed, published, rule) {
				return true
			}
		}
	}
	return false
}

func requestsExclusive(requests corev1.ResourceList, guaranteed bool, published []string, rule string) bool {
	for key, quantity := range requests {
		var exclusive bool
		switch name := string(key); {
		case name == cpuName:
			exclusive = guaranteed && isWhole(&quantity)
		case admit.IsMemory(name):
			exclusive = guaranteed && quantity.Sign() > 0
		case admit.IsExtended(name):
			exclusive = rule != ruleMaster || slices.Contains(published, name)
		}
		if exclusive {
			return true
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
