package admit

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// most keeps sums of absurd requests from overflowing. It is 16 PiB.
var most = *resource.NewQuantity(1<<54, resource.BinarySI)

// Containers returns a pod's containers in the kubelet's order, each wanting
// the requests that count accepts. The pod need not have been defaulted.
func Containers(spec *corev1.PodSpec, count func(name string, q resource.Quantity) (int64, bool)) []Container {
	var containers []Container
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		container := Container{Name: c.Name, Wants: map[string]int64{}}
		if i < len(spec.InitContainers) {
			container.Kind = Init
			if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
				container.Kind = Sidecar
			}
		}
		for name, q := range Asked(c.Resources) {
			if q.Cmp(most) > 0 {
				q = most
			}
			if amount, ok := count(string(name), q); ok {
				container.Wants[string(name)] = max(0, amount)
			}
		}
		containers = append(containers, container)
	}
	return containers
}

// Asked returns the requests, with the API server's default: one that is left out equals the limit.
func Asked(r corev1.ResourceRequirements) corev1.ResourceList {
	all := corev1.ResourceList{}
	for _, list := range []corev1.ResourceList{r.Limits, r.Requests} {
		for name, q := range list {
			all[name] = q
		}
	}
	return all
}

// Guaranteed says whether every container's CPU and memory requests equal its limits.
func Guaranteed(spec *corev1.PodSpec) bool {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		asked := Asked(c.Resources)
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if limit := c.Resources.Limits[name]; limit.Sign() <= 0 || limit.Cmp(asked[name]) != 0 {
				return false
			}
		}
	}
	return true
}

// PodLevel says whether a pod sets resources for itself as a whole, which turns the CPU and memory managers away.
func PodLevel(spec *corev1.PodSpec) bool {
	return spec.Resources != nil && len(Asked(*spec.Resources)) > 0
}

// IsExtended says whether a resource could be a device plugin's.
func IsExtended(name string) bool {
	return strings.Contains(name, "/") && !strings.Contains(name, "kubernetes.io/")
}

// Requests returns what a pod counts for against its node's allocatable resources.
func Requests(spec *corev1.PodSpec) corev1.ResourceList {
	containers := Containers(spec, func(name string, q resource.Quantity) (int64, bool) {
		if name == CPU && q.Value() < 1<<32 {
			return q.MilliValue(), true
		}
		return q.Value(), true
	})
	total := corev1.ResourceList{corev1.ResourcePods: Quantity("pods", 1)}
	for _, c := range containers {
		for name := range c.Wants {
			q := Quantity(name, Total(containers, name))
			if name == CPU {
				q.SetMilli(q.Value())
			}
			total[corev1.ResourceName(name)] = q
		}
	}
	if spec.Resources != nil {
		for name, q := range Asked(*spec.Resources) {
			// A pod-level limit stands in for the request only if no container has one.
			_, asked := spec.Resources.Requests[name]
			if _, summed := total[name]; asked || !summed {
				total[name] = q.DeepCopy()
			}
		}
	}
	for name, q := range spec.Overhead {
		sum := total[name]
		sum.Add(q)
		total[name] = sum
	}
	return total
}

// Allocated returns a pod's spec with the requests that the kubelet has granted.
// They differ from those that the pod asks for while a resize is pending.
func Allocated(pod *corev1.Pod) *corev1.PodSpec {
	spec := pod.Spec
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	granted := func(containers []corev1.Container) []corev1.Container {
		containers = slices.Clone(containers)
		for i, c := range containers {
			if j := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name }); j >= 0 && statuses[j].AllocatedResources != nil {
				containers[i].Resources = corev1.ResourceRequirements{Requests: Asked(c.Resources)}
				maps.Copy(containers[i].Resources.Requests, statuses[j].AllocatedResources)
			}
		}
		return containers
	}
	spec.InitContainers, spec.Containers = granted(spec.InitContainers), granted(spec.Containers)
	if PodLevel(&spec) && pod.Status.AllocatedResources != nil {
		// The pod's own figure has its overhead in it.
		spec.Resources, spec.Overhead = &corev1.ResourceRequirements{Requests: pod.Status.AllocatedResources}, nil
	}
	return &spec
}

// Quantity returns an amount of a resource in the notation that suits it.
func Quantity(name string, amount int64) resource.Quantity {
	if IsMemory(name) || name == string(corev1.ResourceEphemeralStorage) {
		return *resource.NewQuantity(amount, resource.BinarySI)
	}
	return *resource.NewQuantity(amount, resource.DecimalSI)
}
