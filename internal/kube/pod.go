package kube

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// Finished says that a pod has succeeded or failed, and so holds nothing on its node.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// LastApplied is the annotation in which kubectl keeps a copy of the whole object, secrets included.
const LastApplied = corev1.LastAppliedConfigAnnotation

// WithoutLastApplied returns annotations without [LastApplied]. It leaves its argument as it is.
func WithoutLastApplied(annotations map[string]string) map[string]string {
	if _, found := annotations[LastApplied]; found {
		annotations = maps.Clone(annotations)
		delete(annotations, LastApplied)
	}
	return annotations
}
