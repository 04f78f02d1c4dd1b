package nrt

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/nrt/internal/admit"
	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// RulesOut says that a container of the pod must have one zone, and that no zone has enough free. [Room.Place] would then
// find no place. It is for a search through many rooms: it is much quicker than Place, and false tells nothing.
func (r *Room) RulesOut(pod *corev1.Pod) bool {
	k := &r.state.Kubelet
	alwaysOneZone := k.TopologyPolicy == admit.SingleNode
	// Under pod scope, restricted lets a small container span the zones that its pod needs.
	several := len(pod.Spec.InitContainers)+len(pod.Spec.Containers) > 1
	if r.state.Unknown != "" || !alwaysOneZone && (k.TopologyPolicy != admit.Restricted || k.TopologyScope == "pod" && several) {
		return false
	}
	for _, c := range newFitter(r.settings(), pod, nil).containers {
		candidates := zoneset.First(len(r.zones))
		for resource, want := range c.Wants {
			if enough, largeEnough := r.state.zonesWith(resource, want); alwaysOneZone || largeEnough != 0 && !admit.IsMemory(resource) {
				candidates &= enough
			}
		}
		if candidates == 0 {
			return true
		}
	}
	return false
}

// zonesWith returns the zones that may have so much of a resource free, and those that have so much in all.
// It counts a device that has no zone as free in every zone, and leaves it out of their sizes.
func (s *roomState) zonesWith(resource string, want int64) (enough, largeEnough zoneset.Set) {
	for position, letters := range s.CPUs {
		var free, size int64
		switch {
		case resource == admit.CPU:
			free, size = int64(strings.Count(letters, "f")+strings.Count(letters, "F")), int64(len(letters))
		case s.Memory[resource] != nil:
			free, size = s.Memory[resource][position][1], s.Memory[resource][position][0]
		case len(s.Devices[resource]) == 0 || len(s.Astray[resource]) > 0:
			free = want
		}
		for _, c := range s.Devices[resource] {
			switch zones := zoneset.Set(c[0]); {
			case zones.Has(position):
				free, size = free+int64(c[1]), size+int64(c[1]+c[2]+c[3])
			case zones == 0:
				free += int64(c[1])
			}
		}
		if want <= free {
			enough |= zoneset.Of(position)
		}
		if want <= size {
			largeEnough |= zoneset.Of(position)
		}
	}
	return enough, largeEnough
}
