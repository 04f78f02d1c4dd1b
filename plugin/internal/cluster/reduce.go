package cluster

import (
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/policies"
)

func reduceMeta(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion,
		Labels: meta.Labels, Annotations: kube.WithoutLastApplied(meta.Annotations),
		CreationTimestamp: meta.CreationTimestamp, DeletionTimestamp: meta.DeletionTimestamp,
	}
}

func reduceNode(node *corev1.Node) {
	node.ObjectMeta = reduceMeta(&node.ObjectMeta)
	node.Status.Images = nil
}

func sameNode(a, b *corev1.Node) bool {
	return a.UID == b.UID && reflect.DeepEqual(PolicyNode(a), PolicyNode(b))
}

// PolicyNode returns what policies see of a Node. Updates are compared in this
// form, so the filter cannot drift from the input.
func PolicyNode(node *corev1.Node) policies.Node {
	out := policies.Node{Name: node.Name, Unschedulable: node.Spec.Unschedulable, Conditions: map[string]string{}, Allocatable: map[string]string{}}
	if len(node.Labels) > 0 {
		out.Labels = node.Labels
	}
	if len(node.Annotations) > 0 {
		out.Annotations = node.Annotations
	}
	for _, taint := range node.Spec.Taints {
		seen := policies.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)}
		if taint.TimeAdded != nil {
			seen.TimeAdded = taint.TimeAdded.UTC().Format(time.RFC3339)
		}
		out.Taints = append(out.Taints, seen)
	}
	for _, condition := range node.Status.Conditions {
		out.Conditions[string(condition.Type)] = string(condition.Status)
	}
	for name, quantity := range node.Status.Allocatable {
		out.Allocatable[string(name)] = resource.NewDecimalQuantity(*quantity.AsDec(), resource.DecimalSI).String()
	}
	return out
}

// reducePod keeps what placement depends on. It drops the environment and the arguments, which hold secrets.
func reducePod(pod *corev1.Pod) {
	spec, status := &pod.Spec, &pod.Status
	*pod = corev1.Pod{
		ObjectMeta: reduceMeta(&pod.ObjectMeta),
		Spec: corev1.PodSpec{
			NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Resources: spec.Resources, ResourceClaims: spec.ResourceClaims, SchedulingGroup: spec.SchedulingGroup,
			InitContainers: reduceContainers(spec.InitContainers), Containers: reduceContainers(spec.Containers),
		},
		Status: corev1.PodStatus{
			Phase: status.Phase, Reason: status.Reason, Message: status.Message, QOSClass: status.QOSClass, StartTime: status.StartTime,
			ResourceClaimStatuses: status.ResourceClaimStatuses, ExtendedResourceClaimStatus: status.ExtendedResourceClaimStatus,
		},
	}
}

func samePod(a, b *corev1.Pod) bool {
	older := *a
	older.ResourceVersion = b.ResourceVersion
	return equality.Semantic.DeepEqual(&older, b)
}

func reduceContainers(containers []corev1.Container) []corev1.Container {
	for i, c := range containers {
		containers[i] = corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
	}
	return containers
}
