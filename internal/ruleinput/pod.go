package ruleinput

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies"
)

// Pod returns what rules see of a pod. The result shares the object's maps.
func Pod(object *corev1.Pod) *policies.Pod {
	pod := &policies.Pod{
		Namespace: object.Namespace, Name: object.Name, UID: nrt.KubeletUID(object),
		Labels: nilIfEmpty(object.Labels), Annotations: nilIfEmpty(kube.WithoutLastApplied(object.Annotations)),
		QOS: string(object.Status.QOSClass), NodeSelector: object.Spec.NodeSelector, Claims: ClaimNames(object),
	}
	if pod.NodeSelector == nil {
		pod.NodeSelector = map[string]string{} // Absent would mean that the object is not known.
	}
	return pod
}

// ClaimNames returns the names of those of a pod's ResourceClaims that exist. It is never nil.
func ClaimNames(pod *corev1.Pod) []string {
	names := []string{}
	for name := range resourceclaim.PodClaims(pod) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
