//go:build linux

package plugin

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/plugin/internal/dra"
	"github.com/topokeeper/topokeeper/policies"
)

// sharesPerCPU is the cgroup weight that the kubelet gives a request of one CPU.
const sharesPerCPU = 1024

// placed is a container with its cpuset. The memory nodes are the kernel's IDs, and an empty list means all.
type placed struct {
	*containers.Container
	cpus, mems []int
	// live says that the cpuset was read from the cgroup.
	live bool
}

// asCreated takes a cpuset that cannot be parsed for none: the runtime will refuse it.
func asCreated(c *containers.Container) placed {
	cpus, _ := hardware.ParseList(c.CPUs)
	mems, _ := hardware.ParseList(c.Mems)
	return placed{Container: c, cpus: cpus, mems: mems}
}

// asRunning prefers the cgroup, as other NRI plugins change cpusets without an event.
func (a *Agent) asRunning(c *containers.Container) placed {
	if cpus, mems, ok := a.locality.Cpuset(c.ID); ok {
		return placed{Container: c, cpus: cpus, mems: mems, live: true}
	}
	return asCreated(c)
}

// input returns what the rules see of a container, and the API server's pod if that is known.
func (a *Agent) input(s *snapshot, at policies.Point, c placed) (*policies.Input, *corev1.Pod) {
	object := a.cluster.Pod(c.Pod.Namespace, c.Pod.Name)
	if object != nil && nrt.KubeletUID(object) != c.Pod.UID {
		object = nil
	}
	pod := policyPod(c.Pod, object)
	container, held := s.policyContainer(c, corev1.PodQOSClass(pod.QOS))
	container.Devices = a.devices(s, c.Container, held, object)
	created := c.Seen
	if at == policies.AtNode {
		created = time.Time{} // A new container is given the pool as it is now, with nothing to reconcile.
	}
	s.markSettled(container, created, time.Now())
	return &policies.Input{At: at, Node: s.node, Pod: &pod, Container: container}, object
}

// policyPod lays the pod's object, which may be nil, over what the runtime knows.
func policyPod(known containers.Pod, object *corev1.Pod) policies.Pod {
	pod := policies.Pod{
		Namespace: known.Namespace, Name: known.Name, UID: known.UID,
		Labels: known.Labels, Annotations: known.Annotations, QOS: string(known.QOS),
	}
	if object != nil {
		pod.Labels, pod.Annotations = overlay(known.Labels, object.Labels), overlay(known.Annotations, object.Annotations)
		pod.QOS = cmp.Or(string(object.Status.QOSClass), pod.QOS)
		pod.NodeSelector = overlay(map[string]string{}, object.Spec.NodeSelector)
		pod.Claims = dra.ClaimNames(object)
	}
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

// policyContainer fills in all but the devices. It also returns what the kubelet holds for the container, or nil if that is not known.
func (s *snapshot) policyContainer(c placed, qos corev1.PodQOSClass) (*policies.Container, *nrt.Container) {
	out := &policies.Container{Name: c.Name, Image: c.Image, CPUs: c.cpus, CPUZones: []string{}, MemoryZones: []string{}}
	if len(out.CPUs) == 0 {
		for cpu, state := range s.cpus {
			if state.online {
				out.CPUs = append(out.CPUs, cpu)
			}
		}
	}

	key := podKey{c.Pod.Namespace, c.Pod.Name}
	touched := make([]bool, len(s.ledger.Zones))
	var overlaps map[holder][]int
	for _, cpu := range out.CPUs {
		if !s.isOnline(cpu) {
			continue
		}
		state := &s.cpus[cpu]
		touched[state.zone] = true
		if state.name != "" && state.podKey != key {
			if overlaps == nil {
				overlaps = map[holder][]int{}
			}
			overlaps[state.holder] = append(overlaps[state.holder], cpu)
		}
	}
	for owner, cpus := range overlaps {
		out.Overlaps = append(out.Overlaps, policies.Overlap{Owner: owner.namespace + "/" + owner.name + "/" + owner.container, CPUs: cpus})
	}
	slices.SortFunc(out.Overlaps, func(a, b policies.Overlap) int { return cmp.Compare(a.CPUs[0], b.CPUs[0]) })
	for i, zone := range s.ledger.Zones {
		if touched[i] {
			out.CPUZones = append(out.CPUZones, zone.Name)
		}
		if len(c.mems) == 0 || slices.Contains(c.mems, zone.KernelID) {
			out.MemoryZones = append(out.MemoryZones, zone.Name)
		}
	}

	pod := s.pod(key)
	if pod == nil || pod.Admitting || pod.UID != "" && pod.UID != c.Pod.UID {
		return out, nil
	}
	var held *nrt.Container
	if i := slices.IndexFunc(pod.Containers, func(listed nrt.Container) bool { return listed.Name == c.Name }); i >= 0 {
		held = &pod.Containers[i]
		out.AssignedCPUs = held.CPUs
	}
	// A container that qualifies and shows no CPUs may be an init container, which the kubelet does not list.
	qualifies := s.ledger.Kubelet.CPUPolicy != "none" && qos != corev1.PodQOSBurstable && qos != corev1.PodQOSBestEffort && c.Shares%sharesPerCPU == 0
	if exclusive := len(out.AssignedCPUs) > 0; exclusive || !qualifies || held != nil && pod.UID != "" {
		out.Exclusive = &exclusive
	}
	return out, held
}

// markSettled says whether the CPU manager has had its time. If it has for some
// overlaps it drops the others, so that a new one does not hide an old one.
func (s *snapshot) markSettled(c *policies.Container, created, now time.Time) {
	recent := func(cpu int) bool {
		return s.isOnline(cpu) && (s.cpus[cpu].leaving || now.Sub(s.cpus[cpu].since) < s.settle)
	}
	if s.retry || now.Sub(created) < s.settle || slices.ContainsFunc(c.AssignedCPUs, recent) {
		return
	}
	old := slices.DeleteFunc(slices.Clone(c.Overlaps), func(o policies.Overlap) bool { return slices.ContainsFunc(o.CPUs, recent) })
	if len(old) > 0 {
		c.Overlaps = old
	}
	c.Settled = len(old) == len(c.Overlaps)
}
