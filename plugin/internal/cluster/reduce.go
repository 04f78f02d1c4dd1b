package cluster

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
)

func reduceMeta(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion,
		Labels: meta.Labels, Annotations: kube.WithoutLastApplied(meta.Annotations), OwnerReferences: meta.OwnerReferences,
		CreationTimestamp: meta.CreationTimestamp, DeletionTimestamp: meta.DeletionTimestamp,
	}
}

func reduceNode(node *corev1.Node) {
	node.ObjectMeta = reduceMeta(&node.ObjectMeta)
	node.Status.Images = nil
}

// sameNode compares what rules see, so that the filter cannot drift from the input.
func sameNode(a, b *corev1.Node) bool {
	return a.UID == b.UID && a.Status.NodeInfo.KubeletVersion == b.Status.NodeInfo.KubeletVersion &&
		reflect.DeepEqual(ruleinput.Node(a, nil), ruleinput.Node(b, nil))
}

// reducePod keeps what placement and rules depend on. It drops the environment and the arguments, which hold secrets.
func reducePod(pod *corev1.Pod) {
	spec, status := &pod.Spec, &pod.Status
	for i, c := range spec.EphemeralContainers {
		spec.EphemeralContainers[i] = corev1.EphemeralContainer{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: c.Name, Image: c.Image}}
	}
	*pod = corev1.Pod{
		ObjectMeta: reduceMeta(&pod.ObjectMeta),
		Spec: corev1.PodSpec{
			NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, SchedulingGroup: spec.SchedulingGroup,
			Resources: spec.Resources, Overhead: spec.Overhead, ResourceClaims: spec.ResourceClaims,
			ServiceAccountName: spec.ServiceAccountName, PriorityClassName: spec.PriorityClassName, RuntimeClassName: spec.RuntimeClassName,
			InitContainers: reduceContainers(spec.InitContainers), Containers: reduceContainers(spec.Containers), EphemeralContainers: spec.EphemeralContainers,
		},
		Status: corev1.PodStatus{
			Phase: status.Phase, Reason: status.Reason, Message: status.Message, QOSClass: status.QOSClass, StartTime: status.StartTime,
			ResourceClaimStatuses: status.ResourceClaimStatuses, ExtendedResourceClaimStatus: status.ExtendedResourceClaimStatus,
			InitContainerStatuses: resizing(status.InitContainerStatuses, spec.InitContainers),
			ContainerStatuses:     resizing(status.ContainerStatuses, spec.Containers),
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

// resizing returns the allocation of each container whose spec asks for something else.
// The other statuses add nothing to the spec, and their every update would wake the loop.
func resizing(statuses []corev1.ContainerStatus, specs []corev1.Container) (kept []corev1.ContainerStatus) {
	for _, status := range statuses {
		asAllocated := func(spec corev1.Container) bool {
			return spec.Name == status.Name && equality.Semantic.DeepEqual(spec.Resources.Requests, status.AllocatedResources)
		}
		if status.AllocatedResources != nil && !slices.ContainsFunc(specs, asAllocated) {
			kept = append(kept, corev1.ContainerStatus{Name: status.Name, AllocatedResources: status.AllocatedResources})
		}
	}
	return kept
}
