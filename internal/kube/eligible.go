package kube

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Eligible returns a test of whether a pod's node selector, required node affinity and tolerations
// let the scheduler put it on a node. A cordoned node counts as tainted, as it does for the scheduler.
func Eligible(pod *corev1.Pod) func(*corev1.Node) bool {
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(node *corev1.Node) bool {
		taints := node.Spec.Taints
		if node.Spec.Unschedulable {
			taints = append(slices.Clip(taints), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
		}
		// The API server stores a toleration that compares numbers only where the scheduler honours it.
		const comparesNumbers = true
		if _, repelled := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), taints, pod.Spec.Tolerations, repels, comparesNumbers); repelled {
			return false
		}
		matches, _ := required.Match(node) // A term that cannot be parsed matches no node.
		return matches
	}
}

func repels(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
