package nrt

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/topokeeper/topokeeper/internal/kube"
)

// podPool is the name of the Container that stands for an allocation to the pod as a whole.
const podPool = ""

// KubeletUID returns the UID by which the kubelet and the runtime know a pod.
// For a static pod, that is not the UID of its mirror in the API server.
func KubeletUID(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}

// activePods joins the kubelet's list, its checkpoints and the API server's pods.
func (a *Accountant) activePods(r *Reading) []Pod {
	unknown := sync.OnceValue(func() unknownPods { return unknownPodsOf(r) })
	pods := make([]Pod, 0, len(r.Listed))
	listed := make(map[*corev1.Pod]bool, len(r.Listed))
	before := a.settled
	a.settled = make(map[*podresources.PodResources]*settledPod, len(r.Listed))
	for _, entry := range r.Listed {
		if known := before[entry]; known != nil && known.holdsFor(r) {
			pods, listed[known.object], a.settled[entry] = append(pods, known.pod), true, known
			continue
		}
		pod := listedPod(entry, a.positions)
		object := r.Pods[pod.Key()]
		if object != nil {
			listed[object], pod.UID = true, KubeletUID(object)
		}
		agreed := cpusAgree(pod, r.Checkpoints.CPUs[pod.UID])
		if !agreed {
			if uid := unknown().uidOf(pod); uid != "" {
				pod.UID, object = uid, nil // An object of this name is an earlier or a later pod.
			}
		}
		if object != nil && kube.Finished(object) {
			continue
		}
		addCheckpoints(&pod, object, &r.Checkpoints, a.positions)
		addClaimedCPUs(&pod, r.ClaimedCPUs[pod.UID])
		pod.Admitting = object != nil && !wasAdmitted(object) && !holdsAll(r, pod, object)
		pods = append(pods, pod)
		if agreed && object != nil && wasAdmitted(object) {
			a.settle(entry, pod, object, r)
		}
	}
	// A kubelet that is starting does not list its pods yet, but they keep what they hold.
	for _, object := range r.Pods {
		if listed[object] || kube.Finished(object) || object.DeletionTimestamp != nil {
			continue
		}
		pod := Pod{Namespace: object.Namespace, Name: object.Name, UID: KubeletUID(object), Admitting: !wasAdmitted(object)}
		addCheckpoints(&pod, object, &r.Checkpoints, a.positions)
		if addClaimedCPUs(&pod, r.ClaimedCPUs[pod.UID]); len(pod.Containers) > 0 {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, comparePods)
	return pods
}

func comparePods(a, b Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// cpusAgree says that a checkpoint's entry is this pod's, as far as its CPUs can tell.
func cpusAgree(pod Pod, saved map[string][]int) bool {
	return !slices.ContainsFunc(pod.Containers, func(c Container) bool { return len(c.CPUs) > 0 && !slices.Equal(c.CPUs, saved[c.Name]) })
}

// unknownPods finds pods that the checkpoint has and the API server does not. The
// kubelet's list has no UIDs, so they are recognised by a container's name and CPUs.
type unknownPods map[cpuAssignment]string

type cpuAssignment struct {
	container       string
	firstCPU, count int
}

func unknownPodsOf(r *Reading) unknownPods {
	known := make(map[string]bool, len(r.Pods))
	for _, pod := range r.Pods {
		known[KubeletUID(pod)] = true
	}
	s := unknownPods{}
	for uid, containers := range r.Checkpoints.CPUs {
		if known[uid] {
			continue
		}
		for name, cpus := range containers {
			if len(cpus) > 0 {
				s[cpuAssignment{name, cpus[0], len(cpus)}] = uid
			}
		}
	}
	return s
}

func (s unknownPods) uidOf(pod Pod) string {
	for _, c := range pod.Containers {
		if len(c.CPUs) > 0 {
			if uid, ok := s[cpuAssignment{c.Name, c.CPUs[0], len(c.CPUs)}]; ok {
				return uid
			}
		}
	}
	return ""
}

func listedPod(entry *podresources.PodResources, positions zonePositions) Pod {
	pod := Pod{Namespace: entry.GetNamespace(), Name: entry.GetName(), Containers: make([]Container, 0, len(entry.GetContainers()))}
	if len(entry.GetCpuIds())+len(entry.GetMemory()) > 0 {
		pod.Containers = append(pod.Containers, Container{CPUs: listedCPUs(entry.GetCpuIds()), Memory: listedMemory(entry.GetMemory(), positions)})
	}
	for _, c := range entry.GetContainers() {
		container := Container{
			Name: c.GetName(), CPUs: listedCPUs(c.GetCpuIds()), Memory: listedMemory(c.GetMemory(), positions), Devices: listedDevices(c.GetDevices(), positions),
		}
		for _, claim := range c.GetDynamicResources() {
			for _, d := range claim.GetClaimResources() {
				container.Claimed = append(container.Claimed, Claimed{Claim: claim.GetClaimName(), Driver: d.GetDriverName(), Pool: d.GetPoolName(), Device: d.GetDeviceName()})
			}
		}
		pod.Containers = append(pod.Containers, container)
	}
	return pod
}

func listedCPUs(ids []int64) []int {
	cpus := slices.Grow([]int(nil), len(ids))
	for _, id := range ids {
		cpus = append(cpus, int(id))
	}
	return sortedSet(cpus)
}

func listedMemory(entries []*podresources.ContainerMemory, positions zonePositions) []Block {
	var blocks []Block
	for _, entry := range entries {
		if zones := positions.ofTopology(entry.GetTopology()); len(zones) > 0 {
			blocks = append(blocks, Block{Resource: entry.GetMemoryType(), Bytes: int64(entry.GetSize()), Zones: zones})
		}
	}
	return blocks
}

// addCheckpoints adds what the list does not show. The pod's object may be nil.
func addCheckpoints(pod *Pod, object *corev1.Pod, saved *Checkpoints, positions zonePositions) {
	cpus, memory, devices := saved.CPUs[pod.UID], saved.Memory[pod.UID], saved.Devices[pod.UID]
	unlisted := slices.Concat(unlistedNames(pod, cpus), unlistedNames(pod, memory), unlistedNames(pod, devices))
	for _, name := range sortedSet(unlisted) {
		if name == podPool {
			pod.Containers = slices.Insert(pod.Containers, 0, Container{})
			continue
		}
		lasting := object != nil && slices.ContainsFunc(lastingContainers(object), func(c corev1.Container) bool { return c.Name == name })
		pod.Containers = append(pod.Containers, Container{Name: name, Init: !lasting})
	}
	for i := range pod.Containers {
		c := &pod.Containers[i]
		name := c.Name
		if !slices.Equal(c.CPUs, cpus[name]) {
			c.CPUs = sortedSet(append(c.CPUs, cpus[name]...))
		}
		// The kubelet shrinks an init container's block by what later containers reuse, so blocks add up.
		if len(c.Memory) == 0 {
			for _, block := range memory[name] {
				if block.Zones = positions.ofKernelIDs(block.Zones); len(block.Zones) > 0 {
					c.Memory = append(c.Memory, block)
				}
			}
		}
		for _, device := range devices[name] {
			device.Zones = positions.ofKernelIDs(device.Zones)
			c.Devices = append(c.Devices, device)
		}
		c.Devices = mergeDevices(c.Devices)
	}
}

// addClaimedCPUs adds the CPUs that a DRA driver has pinned, of which the kubelet knows nothing.
func addClaimedCPUs(pod *Pod, claimed map[string][]int) {
	for _, name := range sortedSet(unlistedNames(pod, claimed)) {
		pod.Containers = append(pod.Containers, Container{Name: name})
	}
	for i := range pod.Containers {
		if c := &pod.Containers[i]; len(c.CPUs) == 0 && len(claimed[c.Name]) > 0 {
			c.CPUs, c.CPUsClaimed = sortedSet(slices.Clone(claimed[c.Name])), true
		}
	}
}

// unlistedNames returns the containers in a checkpoint's entry that the pod lacks.
func unlistedNames[T any](pod *Pod, saved map[string]T) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(saved)), func(name string) bool {
		return slices.ContainsFunc(pod.Containers, func(c Container) bool { return c.Name == name })
	})
}

// lastingContainers returns the app containers and the sidecars.
func lastingContainers(pod *corev1.Pod) []corev1.Container {
	containers := slices.Clip(pod.Spec.Containers)
	for _, c := range pod.Spec.InitContainers {
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			containers = append(containers, c)
		}
	}
	return containers
}

// wasAdmitted says whether the kubelet has reported on the pod, which it does only after admission.
func wasAdmitted(pod *corev1.Pod) bool {
	return pod.Status.StartTime != nil || pod.Status.Phase != corev1.PodPending && pod.Status.Phase != ""
}

// holdsAll says whether admission has given a listed pod all that it will. The
// kubelet lists a pod first, and then assigns one resource after the other.
func holdsAll(r *Reading, pod Pod, object *corev1.Pod) bool {
	guaranteed := object.Status.QOSClass == corev1.PodQOSGuaranteed
	pinsCPUs := guaranteed && len(r.Allocatable.GetCpuIds()) > 0
	pinsMemory := guaranteed && len(r.Allocatable.GetMemory()) > 0
	for _, spec := range lastingContainers(object) {
		var held Container
		if i := slices.IndexFunc(pod.Containers, func(c Container) bool { return c.Name == spec.Name }); i >= 0 {
			held = pod.Containers[i]
		}
		if pinsCPUs && isWhole(spec.Resources.Requests.Cpu()) && len(held.CPUs) == 0 {
			return false
		}
		// Memory comes last. Only a memory checkpoint wakes the agent when it does, so without one CPUs are proof enough.
		if pinsMemory && len(held.Memory) == 0 && (len(held.CPUs) == 0 || len(r.Checkpoints.Charged) > 0) {
			return false
		}
		for name, quantity := range spec.Resources.Requests {
			offered := slices.ContainsFunc(r.Allocatable.GetDevices(), func(d *podresources.ContainerDevices) bool { return d.GetResourceName() == string(name) })
			if offered && !quantity.IsZero() && !slices.ContainsFunc(held.Devices, func(d Device) bool { return d.Resource == string(name) }) {
				return false
			}
		}
	}
	return true
}
