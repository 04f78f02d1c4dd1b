package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/cpuset"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/nrt"
)

// restart names the running pods that the kubelet would reject if it restarted now.
//
// A kubelet that starts admits its pods again, in order of creation. Its checkpoints give each container back
// its CPUs and memory, but the topology manager judges those afresh, and places anew what has no record.
// Devices are left out: they count only if their plugin registers before the pod is admitted.
func (r *report) restart(n *node) {
	const check = "restart"
	if n.status == nil || n.status.Ledger.Kubelet.TopologyPolicy == "" || n.status.Fault(query.SourcePodResources) != "" || n.object == nil || n.apiErr != nil {
		return // Other checks say what is missing.
	}
	running := slices.DeleteFunc(slices.Clone(n.pods), func(pod *corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
	})
	slices.SortStableFunc(running, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })

	again, rejected := newReadmission(n, running), 0
	for _, pod := range running {
		if cause := again.admit(pod); cause != "" {
			rejected++
			r.add(Warning, check, fmt.Sprintf("a restarted kubelet would reject %s/%s: %s", pod.Namespace, pod.Name, cause), "drain the node before the kubelet is restarted or upgraded")
		}
	}
	if rejected == 0 {
		r.ok(check, "a restarted kubelet would admit every running pod again")
	}
}

// readmission is a kubelet that is admitting its running pods again.
type readmission struct {
	object *corev1.Node
	ledger *nrt.Ledger
	// unrequested is what the pods admitted so far have left of the node's totals.
	unrequested corev1.ResourceList
	// lost has the keys of the pods that are owed exclusive CPUs and hold none. room is what is left for them, or nil if unknown.
	lost []string
	room *nrt.Room
}

func newReadmission(n *node, running []*corev1.Pod) *readmission {
	a := &readmission{object: n.object, ledger: n.status.Ledger, unrequested: n.object.Status.Allocatable}
	for _, pod := range running {
		held := a.held(pod)
		if a.ledger.Kubelet.CPUPolicy == "static" && slices.ContainsFunc(pod.Spec.Containers, func(spec corev1.Container) bool {
			return ruleinput.EntitledCPUs(pod, spec.Name) > 0 && !slices.ContainsFunc(held, func(c nrt.Container) bool { return c.Name == spec.Name && len(c.CPUs) > 0 })
		}) {
			a.lost = append(a.lost, pod.Namespace+"/"+pod.Name)
		}
	}
	if a.lost != nil {
		object, _ := nrt.Build(&nrt.Reading{}, a.ledger.Without(a.lost...), nrt.Terms{})
		a.room, _ = nrt.ReadRoom(object)
	}
	return a
}

func (a *readmission) held(pod *corev1.Pod) []nrt.Container {
	for _, listed := range a.ledger.Pods {
		if listed.Namespace == pod.Namespace && listed.Name == pod.Name {
			return listed.Containers
		}
	}
	return nil
}

// admit returns why the kubelet would reject the pod, or "".
func (a *readmission) admit(pod *corev1.Pod) string {
	if matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(a.object); err == nil && !matches {
		return "its node selector or affinity no longer matches the node's labels"
	}
	left := nrt.Headroom(a.unrequested, []*corev1.Pod{pod})
	for _, name := range slices.Sorted(maps.Keys(left)) {
		// The kubelet raises a device resource's total to what is in use.
		if rest := left[name]; rest.Sign() < 0 && !strings.Contains(string(name), "/") {
			return fmt.Sprintf("after the older pods, the node has too little %s for it", name)
		}
	}
	if cause := cmp.Or(a.zoneFault(a.held(pod)), a.coreFault(a.held(pod))); cause != "" {
		return cause
	}
	if a.room != nil && slices.Contains(a.lost, pod.Namespace+"/"+pod.Name) {
		fit, after := a.room.Place(pod, nil)
		if fit.Verdict == nrt.DoesNotFit {
			return "the CPU manager has no record of it and would place it anew, and " + fit.Why
		}
		a.room = cmp.Or(after, a.room)
	}
	a.unrequested = left
	return ""
}

// zoneFault says why the topology manager would not accept what a pod holds.
func (a *readmission) zoneFault(held []nrt.Container) string {
	k := a.ledger.Kubelet
	if k.TopologyPolicy != "restricted" && k.TopologyPolicy != "single-numa-node" {
		return ""
	}
	if k.TopologyScope == "pod" && len(held) > 1 {
		// No container's memory is as large as the pod's request, so the memory manager has no preference.
		var whole nrt.Container
		for _, c := range held {
			whole.CPUs = append(whole.CPUs, c.CPUs...)
		}
		held = []nrt.Container{whole}
	}
	for _, c := range held {
		cpus := cpuset.New(c.CPUs...)
		var cpuZones, memoryZones []int
		for position, zone := range a.ledger.Zones {
			if !c.CPUsClaimed && !cpus.Intersection(cpuset.New(zone.CPUs...)).IsEmpty() {
				cpuZones = append(cpuZones, position)
			}
		}
		if len(c.Memory) > 0 && !c.Init { // An init container's block has shrunk by what was reused, and is then ignored.
			memoryZones = c.Memory[0].Zones
		}
		needed := a.zonesNeeded(cpus.Size())
		switch {
		case k.TopologyPolicy == "single-numa-node" && max(len(cpuZones), len(memoryZones)) > 1, len(cpuZones) > needed:
			return "what it holds spans more zones than " + k.TopologyPolicy + " allows"
		case cpuZones != nil && memoryZones != nil && !slices.Equal(cpuZones, memoryZones):
			return "its CPUs and its memory are in different zones, which " + k.TopologyPolicy + " does not allow"
		}
	}
	return ""
}

// zonesNeeded counts as the CPU manager does, by the zones' sizes with their reserved CPUs.
func (a *readmission) zonesNeeded(cpus int) (needed int) {
	for _, zone := range slices.SortedFunc(slices.Values(a.ledger.Zones), func(x, y nrt.Zone) int { return len(y.CPUs) - len(x.CPUs) }) {
		if cpus > 0 {
			cpus, needed = cpus-len(zone.CPUs), needed+1
		}
	}
	return needed
}

// coreFault says why full-pcpus-only would not accept what a pod holds.
func (a *readmission) coreFault(held []nrt.Container) string {
	if on, _ := strconv.ParseBool(a.ledger.Kubelet.CPUOptions["full-pcpus-only"]); !on {
		return ""
	}
	var cpus, cores int
	var free int64
	for _, zone := range a.ledger.Zones {
		cpus, cores, free = cpus+len(zone.CPUs), cores+len(zone.Cores), free+zone.Resources["cpu"].Available
		for _, core := range zone.Cores {
			if reserved := cpuset.New(core...).Intersection(cpuset.New(zone.Reserved...)).Size(); reserved > 0 {
				free -= int64(len(core) - reserved) // A reserved CPU's siblings are not given out.
			}
		}
	}
	// Before 1.37 the kubelet asks whether a container's CPUs are free before it looks in its checkpoint (kubernetes 129078).
	v, err := version.ParseGeneric(a.object.Status.NodeInfo.KubeletVersion)
	countsTwice := err == nil && v.LessThan(version.MajorMinor(1, 37))
	for _, c := range held {
		switch threads := cpus / max(cores, 1); {
		case len(c.CPUs) == 0 || c.CPUsClaimed:
		case len(c.CPUs)%threads != 0:
			return fmt.Sprintf("full-pcpus-only does not allow its %d CPUs on cores of %d threads", len(c.CPUs), threads)
		case countsTwice && int64(len(c.CPUs)) > free:
			return fmt.Sprintf("under full-pcpus-only, a kubelet before 1.37 wants its %d CPUs free a second time, and %d are", len(c.CPUs), max(free, 0))
		}
	}
	return ""
}
