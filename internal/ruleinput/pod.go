package ruleinput

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
)

// Pod returns what rules see of a pod, but for its namespace's labels. The result shares the object's maps.
func Pod(object *corev1.Pod) *input.Pod {
	pod := &input.Pod{
		Namespace: object.Namespace, Name: object.Name, UID: nrt.KubeletUID(object),
		Labels: nilIfEmpty(object.Labels), Annotations: nilIfEmpty(kube.WithoutLastApplied(object.Annotations)),
		QOS: string(object.Status.QOSClass), NodeSelector: object.Spec.NodeSelector, Claims: ClaimNames(object),
		ServiceAccount: object.Spec.ServiceAccountName, PriorityClass: object.Spec.PriorityClassName,
	}
	if class := object.Spec.RuntimeClassName; class != nil {
		pod.RuntimeClass = *class
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		pod.Owner = &input.Owner{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name}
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
