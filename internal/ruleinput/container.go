package ruleinput

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/policies/input"
)

// Spec returns the named container of a pod and its type, or nil. The pod may be nil.
func Spec(pod *corev1.Pod, name string) (*corev1.Container, input.ContainerType) {
	if pod == nil {
		return nil, ""
	}
	named := func(c corev1.Container) bool { return c.Name == name }
	if i := slices.IndexFunc(pod.Spec.Containers, named); i >= 0 {
		return &pod.Spec.Containers[i], input.AppContainer
	}
	if i := slices.IndexFunc(pod.Spec.InitContainers, named); i >= 0 {
		spec := &pod.Spec.InitContainers[i]
		if spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			return spec, input.SidecarContainer
		}
		return spec, input.InitContainer
	}
	for _, c := range pod.Spec.EphemeralContainers {
		if c.Name == name {
			return (*corev1.Container)(&c.EphemeralContainerCommon), input.EphemeralContainer
		}
	}
	return nil, ""
}

// Resources returns a container's requests and limits.
func Resources(spec *corev1.Container) *input.Resources {
	return &input.Resources{Requests: asWritten(spec.Resources.Requests), Limits: asWritten(spec.Resources.Limits)}
}

// asWritten keeps the API server's spelling, such as "1Gi", which reads best in a rule's message.
func asWritten(list corev1.ResourceList) map[string]string {
	spelled := make(map[string]string, len(list))
	for name, quantity := range list {
		spelled[string(name)] = quantity.String()
	}
	return spelled
}

// EntitledCPUs returns how many exclusive CPUs the static CPU manager gives the named container.
// It is zero for a pod with pod-level resources, which depend on the kubelet's version and feature gates.
func EntitledCPUs(pod *corev1.Pod, name string) int {
	spec, _ := Spec(pod, name)
	if spec == nil || pod.Status.QOSClass != corev1.PodQOSGuaranteed || pod.Spec.Resources != nil {
		return 0
	}
	requests := spec.Resources.Requests
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == name && status.AllocatedResources != nil {
			requests = status.AllocatedResources // The spec may ask for a resize that the kubelet has not granted.
		}
	}
	if milli := requests.Cpu().MilliValue(); milli%1000 == 0 {
		return int(milli / 1000)
	}
	return 0
}
