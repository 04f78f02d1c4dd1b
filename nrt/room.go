package nrt

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/nrt/internal/admit"
	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// Room is what a node has left, as its agent publishes it on the node's object. It gives the
// verdicts of the [Ledger] that it was made from, but does not know who holds what.
// Nothing changes a Room once it is read.
type Room struct {
	node  string
	zones []Zone
	state roomState
}

// Demand is what the kubelet's managers would set aside for a pod.
type Demand struct {
	// Containers has the amounts of each container, init containers first.
	Containers []map[string]int64
	// Aligned says that some of it has to come from particular zones.
	// It is also true if the room cannot tell, and the pod is of a kind that may need that.
	Aligned bool
	// Lasting says that this is so for an app container or a sidecar, and not only for a plain init container.
	Lasting bool
}

// Room returns the room that the Ledger's agent would publish, however large it is.
func (l *Ledger) Room() *Room { return &Room{node: l.Node, zones: l.Zones, state: l.roomState(nil)} }

// Fit is [Ledger.Fit], without holders or pods to move.
func (r *Room) Fit(pod *corev1.Pod, headroom corev1.ResourceList) Fit {
	f, fit, result := r.judge(pod, headroom)
	if fit.Verdict == DoesNotFit {
		fit.Resize = f.resize(result.Failure, &zoneset.Search{Steps: fitSteps / 2})
	}
	return fit
}

// Place returns the verdict without remedies and, if the pod fits, the room that it would leave.
// Where the kubelet is free to choose among CPUs or devices, that room is one of the possible ones.
func (r *Room) Place(pod *corev1.Pod, headroom corev1.ResourceList) (Fit, *Room) {
	_, fit, result := r.judge(pod, headroom)
	if fit.Verdict != Fits {
		return fit, nil
	}
	after := *r
	after.state.store(result.State.Node)
	return fit, &after
}

func (r *Room) judge(pod *corev1.Pod, headroom corev1.ResourceList) (*fitter, Fit, admit.Result) {
	if r.state.Unknown != "" {
		return nil, Fit{Node: r.node, Verdict: CannotTell, Why: r.state.Unknown}, admit.Result{}
	}
	f := newFitter(r.settings(), pod, headroom)
	f.node = f.ledger.admitNode()
	r.state.load(&f.node, func(resource string) bool {
		// Even a request for none of a device makes the kubelet ask for its zones.
		return slices.ContainsFunc(f.containers, func(c admit.Container) bool { _, asked := c.Wants[resource]; return asked })
	})
	fit, result := f.judge()
	return f, fit, result
}

// settings returns a Ledger that has only what a verdict needs beside the managers' state.
func (r *Room) settings() *Ledger {
	l := &Ledger{Node: r.node, Kubelet: r.state.Kubelet, Zones: r.zones}
	for _, resource := range r.state.deviceResources() {
		l.Devices = append(l.Devices, Device{Resource: resource})
	}
	return l
}

// Demand returns what the pod would hold on this node.
func (r *Room) Demand(pod *corev1.Pod) Demand {
	if r.state.Unknown != "" {
		return Demand{Aligned: MayNeedAlignment(pod)}
	}
	var d Demand
	for _, c := range newFitter(r.settings(), pod, nil).containers {
		d.Containers = append(d.Containers, c.Wants)
		for resource, amount := range c.Wants {
			if amount > 0 && (resource == admit.CPU || admit.IsMemory(resource) || r.state.hasZones(resource)) {
				d.Aligned, d.Lasting = true, d.Lasting || c.Kind != admit.Init
			}
		}
	}
	return d
}

// MayNeedAlignment says whether any kubelet could give the pod exclusive CPUs, pinned memory or a device.
func MayNeedAlignment(pod *corev1.Pod) bool {
	return admit.Guaranteed(&pod.Spec) || pod.Status.QOSClass == corev1.PodQOSGuaranteed ||
		slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
			for name, amount := range admit.Asked(c.Resources) {
				if admit.IsExtended(string(name)) && !amount.IsZero() {
					return true
				}
			}
			return false
		})
}

// OrderMatters says whether two pods that each fit, and that together are within the node's totals,
// could still fare differently by which of them the kubelet admits first.
func (r *Room) OrderMatters() bool {
	k := &r.state.Kubelet
	rejectsByZone := k.TopologyPolicy == admit.Restricted || k.TopologyPolicy == admit.SingleNode || k.pinsMemory()
	wholeCores := k.pinsCPUs() && optionSet(k.CPUOptions, fullCoresOption)
	return r.state.Unknown == "" && (wholeCores || rejectsByZone && len(r.zones) > 1)
}

// Accounts says whether the room counts what a pod holds. The UID is [KubeletUID].
// A pod that holds nothing exclusive, or that the kubelet has not finished admitting, is not accounted for.
func (r *Room) Accounts(uid string) bool {
	hash := podHash(uid)
	for rest := r.state.Pods; rest != ""; rest = rest[podHashLength:] {
		if rest[:podHashLength] == hash {
			return true
		}
	}
	return false
}

// Pods returns how many pods the room accounts for.
func (r *Room) Pods() int { return len(r.state.Pods) / podHashLength }

// Unknown says why the room can give no verdict on any pod, or is empty.
func (r *Room) Unknown() string { return r.state.Unknown }

// Ledger returns the kubelet's settings and each zone's amounts. It has no pods, no devices and no
// lists of CPUs, so ask the Room and not it for verdicts. The capacity of memory is given as what is allocatable.
func (r *Room) Ledger() *Ledger {
	l := &Ledger{Node: r.node, Kubelet: r.state.Kubelet, Zones: slices.Clone(r.zones)}
	for position := range l.Zones {
		l.Zones[position].Resources = map[string]Amount{}
	}
	if r.state.Unknown != "" {
		return l
	}
	run := r.wholeNode().Start(nil)
	for position, zone := range l.Zones {
		only := zoneset.Of(position)
		for _, name := range slices.Concat([]string{admit.CPU}, slices.Collect(maps.Keys(r.state.Memory)), r.state.deviceResources()) {
			amount := Amount{Capacity: run.Size(name, only), Allocatable: run.Size(name, only), Available: run.Room(name, only)}
			if name == admit.CPU {
				amount.Capacity = int64(len(r.state.CPUs[position]))
			}
			if amount.Capacity > 0 || !admit.IsExtended(name) {
				zone.Resources[name] = amount
			}
		}
	}
	return l
}

// Largest is [Ledger.Largest]. It is nil if the room can give no verdict.
func (r *Room) Largest() []map[string]int64 {
	if r.state.Unknown != "" {
		return nil
	}
	return r.Ledger().largestIn(r.wholeNode())
}

// wholeNode returns the managers' state with the devices of every resource.
func (r *Room) wholeNode() admit.Node {
	n := r.settings().admitNode()
	r.state.load(&n, func(string) bool { return true })
	return n
}
