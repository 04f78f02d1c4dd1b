package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/policies/input"
)

// sharesPerCPU is the cgroup weight that the kubelet gives a request of one CPU.
const sharesPerCPU = 1024

// Observed is what the sources other than the kubelet say of one container. All but Container may be missing.
type Observed struct {
	*containers.Container
	// Cgroup is what was read of a running container. It is preferred
	// to the runtime's cpuset, which other NRI plugins change without an event.
	Cgroup   *Cpuset
	Locality *input.Locality

	// Object is the API server's pod.
	Object          *corev1.Pod
	NamespaceLabels map[string]string
	// Claimed are its DRA devices, if ClaimsKnown.
	Claimed     []input.Device
	ClaimsKnown bool

	// LocatePCI and LocateFile find a device in sysfs.
	LocatePCI  func(address string) (hardware.Slot, bool)
	LocateFile func(containers.DeviceNode) (hardware.Slot, bool)
}

// Cpuset is where a container may run and take memory. An empty list means all.
type Cpuset struct{ CPUs, MemoryKernelIDs []int }

// runtimeCpuset takes a list that cannot be parsed for none, as the runtime will refuse it.
func runtimeCpuset(c *containers.Container) Cpuset {
	cpus, _ := hardware.ParseList(c.CPUs)
	memory, _ := hardware.ParseList(c.Mems)
	return Cpuset{cpus, memory}
}

// Input returns what rules see of a container: at its creation, in an audit and in the agent's status alike.
func (s *Snapshot) Input(at input.Point, c Observed, now time.Time) *input.Input {
	pod := Pod(c.Pod, c.Object, c.NamespaceLabels)
	out := &input.Container{Name: c.Name, Image: c.Image, Locality: c.Locality}
	if spec, kind := ruleinput.Spec(c.Object, c.Name); spec != nil {
		out.Type, out.Resources = kind, ruleinput.Resources(spec)
		if s.Ledger.Kubelet.CPUPolicy == "static" {
			out.EntitledCPUs = ruleinput.EntitledCPUs(c.Object, c.Name)
		}
	}
	if c.Cgroup != nil {
		s.addCpuset(out, c.Pod, *c.Cgroup)
	} else {
		s.addCpuset(out, c.Pod, runtimeCpuset(c.Container))
	}

	admitted, held := s.holdings(c.Container)
	s.addExclusiveCPUs(out, c, corev1.PodQOSClass(pod.QOS), admitted, held)
	out.PinnedMemory = s.pinnedMemory(held)
	out.Devices = s.devices(c, held)

	created := c.Seen
	if at == input.AtNode {
		created = time.Time{} // A new container is given the pool as it is now, with nothing to reconcile.
	}
	s.markSettled(out, created, now)
	return &input.Input{At: at, Node: s.Node, Pod: pod, Container: out}
}

// Pod lays a pod's object, which may be nil, over what the runtime knows of it.
func Pod(known containers.Pod, object *corev1.Pod, namespaceLabels map[string]string) *input.Pod {
	pod := &input.Pod{}
	if object != nil {
		pod = ruleinput.Pod(object)
	}
	pod.Namespace, pod.Name, pod.UID, pod.NamespaceLabels = known.Namespace, known.Name, known.UID, namespaceLabels
	pod.Labels, pod.Annotations = overlay(known.Labels, pod.Labels), overlay(known.Annotations, pod.Annotations)
	pod.QOS = cmp.Or(pod.QOS, string(known.QOS))
	return pod
}

func overlay(base, top map[string]string) map[string]string {
	if len(top) == 0 {
		return base
	}
	merged := make(map[string]string, len(base)+len(top))
	maps.Copy(merged, base)
	maps.Copy(merged, top)
	return merged
}

// holdings returns the kubelet's record of a container's pod and of the container. Each is nil if it is not known.
func (s *Snapshot) holdings(c *containers.Container) (*nrt.Pod, *nrt.Container) {
	pod := s.pod(podKey{c.Pod.Namespace, c.Pod.Name})
	if pod == nil || pod.Admitting || pod.UID != "" && pod.UID != c.Pod.UID {
		return nil, nil
	}
	if i := slices.IndexFunc(pod.Containers, func(listed nrt.Container) bool { return listed.Name == c.Name }); i >= 0 {
		return pod, &pod.Containers[i]
	}
	return pod, nil
}

// addCpuset fills in the cpuset, its zones, and its CPUs that belong to other pods.
func (s *Snapshot) addCpuset(out *input.Container, pod containers.Pod, set Cpuset) {
	out.CPUs, out.CPUZones, out.CPUCounts, out.MemoryZones = set.CPUs, []string{}, map[string]int{}, []string{}
	if len(out.CPUs) == 0 {
		for cpu := range s.cpus {
			if s.cpus[cpu].online {
				out.CPUs = append(out.CPUs, cpu)
			}
		}
	}

	counts := make([]int, len(s.Ledger.Zones))
	overlaps := map[holder][]int{}
	for _, cpu := range out.CPUs {
		if !s.isOnline(cpu) {
			continue
		}
		state := &s.cpus[cpu]
		counts[state.position]++
		if state.pod != (podKey{}) && state.pod != (podKey{pod.Namespace, pod.Name}) {
			overlaps[state.holder] = append(overlaps[state.holder], cpu)
		}
	}
	for owner, cpus := range overlaps {
		out.Overlaps = append(out.Overlaps, input.Overlap{Owner: owner.pod.namespace + "/" + owner.pod.name + "/" + owner.container, CPUs: cpus})
	}
	slices.SortFunc(out.Overlaps, func(a, b input.Overlap) int { return cmp.Compare(a.CPUs[0], b.CPUs[0]) })
	for position, zone := range s.Ledger.Zones {
		if counts[position] > 0 {
			out.CPUZones, out.CPUCounts[zone.Name] = append(out.CPUZones, zone.Name), counts[position]
		}
		if len(set.MemoryKernelIDs) == 0 || slices.Contains(set.MemoryKernelIDs, zone.KernelID) {
			out.MemoryZones = append(out.MemoryZones, zone.Name)
		}
	}
}

// addExclusiveCPUs leaves Exclusive absent where the container may have CPUs that the snapshot does not show.
func (s *Snapshot) addExclusiveCPUs(out *input.Container, c Observed, qos corev1.PodQOSClass, pod *nrt.Pod, held *nrt.Container) {
	if held != nil {
		out.AssignedCPUs = held.CPUs
	}
	if len(out.AssignedCPUs) == 0 && held != nil && pod.Containers[0].Name == "" {
		// It runs on what the pod's pool has left after the containers with CPUs of their own.
		out.AssignedCPUs = slices.DeleteFunc(slices.Clone(pod.Containers[0].CPUs), func(cpu int) bool {
			return s.isOnline(cpu) && s.cpus[cpu].container != ""
		})
	}
	if len(out.AssignedCPUs) == 0 && claimsCPUs(held, c.Claimed) {
		out.AssignedCPUs = runtimeCpuset(c.Container).CPUs // The ledger has them only once the container runs.
	}
	if len(out.AssignedCPUs) > 0 {
		out.Exclusive, out.SharesCore = new(true), new(s.sharesCore(podKey{c.Pod.Namespace, c.Pod.Name}, out.AssignedCPUs))
		return
	}
	managed := s.Ledger.Kubelet.CPUPolicy != "none"
	// With the CPU manager off, a claim that has not been read may be for CPUs.
	if pod == nil || !managed && c.Object != nil && !c.ClaimsKnown && (held == nil || len(held.Claimed) == 0) {
		return
	}
	// A container that qualifies and shows no CPUs may be an init container, which the kubelet does not list.
	qualifies := managed && qos != corev1.PodQOSBurstable && qos != corev1.PodQOSBestEffort && c.Shares%sharesPerCPU == 0
	if !qualifies || held != nil && pod.UID != "" {
		out.Exclusive = new(false)
	}
}

// sharesCore says whether any of a pod's cpus has a sibling thread that is another pod's, or in the shared pool.
func (s *Snapshot) sharesCore(pod podKey, cpus []int) bool {
	foreign := func(sibling int) bool {
		_, own := slices.BinarySearch(cpus, sibling)
		return !own && s.isOnline(sibling) && s.cpus[sibling].pod != pod
	}
	return slices.ContainsFunc(cpus, func(cpu int) bool { return s.isOnline(cpu) && slices.ContainsFunc(s.cpus[cpu].core, foreign) })
}

// pinnedMemory returns nil if it is not known. The kubelet does not say how a block
// is split over a group of zones, so each zone of the group shows the whole block.
func (s *Snapshot) pinnedMemory(held *nrt.Container) map[string]map[string]string {
	if held == nil {
		if s.Ledger.Kubelet.MemoryPolicy != "None" {
			return nil
		}
		held = &nrt.Container{}
	}
	byZone := map[string]map[string]string{}
	for _, block := range held.Memory {
		for _, position := range block.Zones {
			zone := s.Ledger.Zones[position].Name
			if byZone[zone] == nil {
				byZone[zone] = map[string]string{}
			}
			byZone[zone][block.Resource] = resource.NewQuantity(block.Bytes, resource.BinarySI).String()
		}
	}
	return byZone
}

// markSettled says whether the CPU manager has had its time. If it has for some
// overlaps it drops the others, so that a new one does not hide an old one.
func (s *Snapshot) markSettled(c *input.Container, created, now time.Time) {
	recent := func(cpu int) bool {
		return s.isOnline(cpu) && (s.cpus[cpu].leaving || now.Sub(s.cpus[cpu].since) < s.SettleTime)
	}
	if s.Kubelet == KubeletFailed || now.Sub(created) < s.SettleTime || slices.ContainsFunc(c.AssignedCPUs, recent) {
		return
	}
	old := slices.DeleteFunc(slices.Clone(c.Overlaps), func(o input.Overlap) bool { return slices.ContainsFunc(o.CPUs, recent) })
	if len(old) > 0 {
		c.Overlaps = old
	}
	c.Settled = len(old) == len(c.Overlaps)
}
