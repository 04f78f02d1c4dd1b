package sim

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pod is a pod with its placement. It is Guaranteed if a container has CPUs or memory.
type Pod struct {
	Namespace, Name, UID string
	Labels, Annotations  map[string]string
	Containers           []Container
}

// Container is what the kubelet gives one container.
type Container struct {
	Name string
	// Init marks a plain init container, which podresources does not list.
	Init bool
	CPUs []int
	// ClaimsCPUs says that dra-driver-cpu pins it to CPUs, so that only the runtime knows them.
	ClaimsCPUs bool
	// Memory is pinned to Zone.
	Memory int64
	Zone   int
	GPUs   []string
}

// Pinned returns a pod in namespace default whose one container, app, has the given CPUs and 1Gi beside the first.
func (s Shape) Pinned(name string, cpus ...int) Pod {
	return Pod{Namespace: "default", Name: name, UID: "uid-" + name, Containers: []Container{{Name: "app", CPUs: cpus, Memory: Gi, Zone: cpus[0] / s.CPUs}}}
}

// Shared returns a pod in namespace default whose one container, app, runs in the shared pool.
func Shared(name string) Pod {
	return Pod{Namespace: "default", Name: name, UID: "uid-" + name, Containers: []Container{{Name: "app"}}}
}

func (p Pod) guaranteed() bool {
	return slices.ContainsFunc(p.Containers, func(c Container) bool { return len(c.CPUs) > 0 || c.Memory > 0 })
}

func (p Pod) cgroup() string {
	if p.guaranteed() {
		return "/kubepods/pod" + p.UID
	}
	return "/kubepods/besteffort/pod" + p.UID
}

func (p Pod) containerID(c Container) string { return p.UID + "-" + c.Name }

// Object returns the pod as it would be sent to the API server, bound to a node. The server gives it a UID of its own.
func (p Pod) Object(node string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name, Labels: p.Labels, Annotations: p.Annotations},
		Spec:       corev1.PodSpec{NodeName: node},
	}
	for _, c := range p.Containers {
		limits := corev1.ResourceList{}
		if p.guaranteed() {
			limits[corev1.ResourceCPU] = resource.MustParse("500m")
			limits[corev1.ResourceMemory] = *resource.NewQuantity(max(c.Memory, Mi), resource.BinarySI)
		}
		if len(c.CPUs) > 0 {
			limits[corev1.ResourceCPU] = *resource.NewQuantity(int64(len(c.CPUs)), resource.DecimalSI)
		}
		if len(c.GPUs) > 0 {
			limits[GPU] = *resource.NewQuantity(int64(len(c.GPUs)), resource.DecimalSI)
		}
		spec := corev1.Container{Name: c.Name, Image: image, Resources: corev1.ResourceRequirements{Limits: limits, Requests: limits}}
		if c.Init {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, spec)
		} else {
			pod.Spec.Containers = append(pod.Spec.Containers, spec)
		}
	}
	return pod
}

const image = "localhost/app:1"

// GPUName returns the ID of a zone's n-th GPU.
func GPUName(zone, n int) string { return fmt.Sprintf("gpu-%d-%d", zone, n) }

func gpuZone(id string) (zone int) {
	if _, err := fmt.Sscanf(id, "gpu-%d-", &zone); err != nil {
		return -1
	}
	return zone
}
