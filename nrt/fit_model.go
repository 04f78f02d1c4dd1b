package nrt

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/topokeeper/topokeeper/nrt/internal/admit"
	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// Without returns the Ledger as it would be once the named pods had left.
func (l *Ledger) Without(keys ...string) *Ledger {
	rest := *l
	rest.Pods, rest.Zones = nil, slices.Clone(l.Zones)
	for i := range rest.Zones {
		rest.Zones[i].Resources = maps.Clone(rest.Zones[i].Resources)
	}
	release := func(position int, name string, amount int64) int64 {
		a, ok := rest.Zones[position].Resources[name]
		amount = min(amount, a.Allocatable-a.Available)
		if ok {
			a.Available += amount
			rest.Zones[position].Resources[name] = a
		}
		return amount
	}
	for _, pod := range l.Pods {
		if !slices.Contains(keys, pod.Key()) {
			rest.Pods = append(rest.Pods, pod)
			continue
		}
		for _, block := range pod.pinnedMemory() {
			for _, zone := range block.Zones {
				block.Bytes -= release(zone, block.Resource, block.Bytes)
			}
		}
		for position, zone := range l.Zones {
			for name := range zone.Resources {
				if !admit.IsMemory(name) {
					release(position, name, l.heldBy(&pod, name, func(z int) bool { return z == position }))
				}
			}
		}
	}
	rest.Counted = slices.DeleteFunc(slices.Clone(l.Counted), func(key string) bool { return slices.Contains(keys, key) })
	return &rest
}

// heldBy returns how much of a resource a pod has in some zones. A device with no zone is in zone -1.
func (l *Ledger) heldBy(pod *Pod, name string, in func(position int) bool) int64 {
	var bytes int64
	for _, block := range pod.pinnedMemory() {
		if block.Resource == name && slices.ContainsFunc(block.Zones, in) {
			bytes += block.Bytes
		}
	}
	cpus, devices := map[int]bool{}, map[string]bool{}
	for _, c := range pod.Containers {
		for position, zone := range l.Zones {
			for _, cpu := range c.CPUs {
				if name == admit.CPU && in(position) && slices.Contains(zone.CPUs, cpu) {
					cpus[cpu] = true
				}
			}
		}
		for _, d := range c.Devices {
			if d.Resource == name && (slices.ContainsFunc(d.Zones, in) || len(d.Zones) == 0 && in(-1)) {
				devices[d.ID] = true
			}
		}
	}
	return bytes + int64(len(cpus)+len(devices))
}

func (k *Kubelet) pinsCPUs() bool   { return k.CPUPolicy == "static" }
func (k *Kubelet) pinsMemory() bool { return k.MemoryPolicy == "Static" }

// unmodelled returns why no verdict can be given on this node, if so.
func (l *Ledger) unmodelled() string {
	k := &l.Kubelet
	switch {
	case k.TopologyPolicy == "":
		return "the kubelet's configuration has not been read"
	case len(l.Zones) == 0 || slices.ContainsFunc(l.Zones, func(z Zone) bool { return z.KernelID >= zoneset.Max }) || len(l.Zones) > zoneset.Max:
		return fmt.Sprintf("the kubelet handles NUMA nodes 0 to %d only", zoneset.Max-1)
	}
	for _, setting := range []struct {
		name, value string
		known       []string
	}{
		{"topologyManagerPolicy", k.TopologyPolicy, []string{admit.None, admit.BestEffort, admit.Restricted, admit.SingleNode}},
		{"topologyManagerScope", k.TopologyScope, []string{"container", "pod"}},
		{"cpuManagerPolicy", k.CPUPolicy, []string{"none", "static"}},
		{"memoryManagerPolicy", k.MemoryPolicy, []string{"None", "Static"}},
	} {
		if !slices.Contains(setting.known, setting.value) {
			return fmt.Sprintf("%s %q is not modelled", setting.name, setting.value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(k.TopologyOptions)) {
		if name != "max-allowable-numa-nodes" && name != closestOption && k.TopologyOptions[name] != "false" {
			return fmt.Sprintf("the topology manager option %s is not modelled", name)
		}
	}
	if optionSet(k.TopologyOptions, closestOption) && slices.ContainsFunc(l.Zones, func(z Zone) bool { return len(z.Distances) != len(l.Zones) || slices.Contains(z.Distances, 0) }) {
		return closestOption + " is set, and the distances between zones are unknown"
	}
	return ""
}

const (
	closestOption   = "prefer-closest-numa-nodes"
	fullCoresOption = "full-pcpus-only"
)

// scatterOptions change which of the aligned CPUs are picked, but not which zones are chosen.
var scatterOptions = []string{"distribute-cpus-across-numa", "distribute-cpus-across-cores", "prefer-align-cpus-by-uncorecache"}

func optionSet(options map[string]string, name string) bool {
	on, _ := strconv.ParseBool(options[name]) // The kubelet does not start with any other value.
	return on
}

// unmodelledCPUOption returns an option that matters to pods with exclusive CPUs, if there is one.
func (k *Kubelet) unmodelledCPUOption() string {
	for _, name := range slices.Sorted(maps.Keys(k.CPUOptions)) {
		known := name == fullCoresOption || name == "strict-cpu-reservation" || slices.Contains(scatterOptions, name)
		if on, err := strconv.ParseBool(k.CPUOptions[name]); !known && (on || err != nil) {
			return name
		}
	}
	return ""
}

// admitNode returns the state of the kubelet's managers.
func (l *Ledger) admitNode() admit.Node {
	k := &l.Kubelet
	n := admit.Node{
		Minor: k.minor(), Policy: k.TopologyPolicy, PodScope: k.TopologyScope == "pod",
		Closest: optionSet(k.TopologyOptions, closestOption), FullCores: optionSet(k.CPUOptions, fullCoresOption),
		Scatter: slices.ContainsFunc(scatterOptions, func(name string) bool { return optionSet(k.CPUOptions, name) }),
		Zones:   make([]admit.Zone, len(l.Zones)),
	}
	n.Threads = l.threads()
	taken := map[[2]string]bool{}
	for _, pod := range l.Pods {
		for _, c := range pod.Containers {
			for _, d := range c.Devices {
				taken[[2]string{d.Resource, d.ID}] = true
			}
			for _, block := range c.Memory {
				for _, z := range block.Zones {
					// Where both kinds meet, assume that the single-zone block came last. From 1.32 no other order is allowed.
					if group := &n.Zones[z].Group; *group == 0 || len(block.Zones) == 1 {
						*group = zoneset.Of(block.Zones...)
					}
				}
			}
		}
	}
	for position, zone := range l.Zones {
		z := &n.Zones[position]
		z.Allocatable, z.Free, z.Distances = map[string]int64{}, map[string]int64{}, zone.Distances
		if z.Group != 0 && len(zone.MemoryGroup) > 0 {
			z.Group = zoneset.Of(zone.MemoryGroup...)
		}
		for name, amount := range zone.Resources {
			if admit.IsMemory(name) {
				z.Allocatable[name], z.Free[name] = amount.Allocatable, amount.Available
			}
		}
	}
	n.Devices = make([]admit.Device, 0, len(l.Devices))
	for _, d := range l.Devices {
		device := admit.Device{Resource: d.Resource, Zones: zoneset.Of(d.Zones...), ZoneMissing: d.ZoneMissing}
		if d.Unhealthy {
			device.State = admit.Reserved
		} else if taken[[2]string{d.Resource, d.ID}] {
			device.State = admit.Taken
		}
		n.Devices = append(n.Devices, device)
	}
	return n
}

// threads returns the zones' CPUs in ascending order of ID.
func (l *Ledger) threads() []admit.Thread {
	cpus := l.cpus()
	threads := make([]admit.Thread, len(cpus))
	edit := func(ids []int, change func(thread *admit.Thread, index int)) {
		for _, id := range ids {
			if id >= 0 && id < len(cpus) && cpus[id] == id { // As on any machine with all CPUs online.
				change(&threads[id], id)
			} else if index, found := slices.BinarySearch(cpus, id); found {
				change(&threads[index], index)
			}
		}
	}
	for _, pod := range l.Pods {
		for _, c := range pod.Containers {
			edit(c.CPUs, func(t *admit.Thread, _ int) { t.State = admit.Taken })
		}
	}
	for position, zone := range l.Zones {
		edit(zone.CPUs, func(t *admit.Thread, index int) { t.Zone, t.Core = position, index })
		edit(zone.Reserved, func(t *admit.Thread, _ int) { t.State = admit.Reserved })
	}
	for _, zone := range l.Zones {
		for _, core := range zone.Cores {
			first := len(threads)
			edit(core, func(_ *admit.Thread, index int) { first = min(first, index) })
			edit(core, func(t *admit.Thread, _ int) { t.Core = first })
		}
	}
	return threads
}

func (l *Ledger) cpus() []int {
	var cpus []int
	for _, zone := range l.Zones {
		cpus = append(cpus, zone.CPUs...)
	}
	return sortedSet(cpus)
}

func (l *Ledger) offers(name string) bool {
	return slices.ContainsFunc(l.Devices, func(d Device) bool { return d.Resource == name })
}

// containersUnder returns what the managers of a kubelet version would set aside for each container.
func (l *Ledger) containersUnder(pod *corev1.Pod, minor int) []admit.Container {
	exclusive := l.Kubelet.whyUnpinned(pod, minor) == ""
	return admit.Containers(&pod.Spec, func(name string, q resource.Quantity) (int64, bool) {
		switch {
		case name == admit.CPU:
			return q.Value(), exclusive && l.Kubelet.pinsCPUs() && q.CmpInt64(q.Value()) == 0
		case admit.IsMemory(name):
			return q.Value(), exclusive && l.Kubelet.pinsMemory()
		default:
			return q.Value(), l.offers(name)
		}
	})
}

// Largest returns, for each zone, the largest pod that could still have
// everything from that zone alone. A resource that the kubelet does not pin is
// left out. The result is nil until the kubelet has been read.
func (l *Ledger) Largest() []map[string]int64 {
	if l.Kubelet.TopologyPolicy == "" || len(l.Zones) > zoneset.Max {
		return nil
	}
	return l.largestIn(l.admitNode())
}

func (l *Ledger) largestIn(n admit.Node) []map[string]int64 {
	run := n.Start(nil)
	largest := make([]map[string]int64, len(l.Zones))
	for position, zone := range l.Zones {
		only := zoneset.Of(position)
		// Exclusive CPUs and hugepages go only to pods that get their memory pinned too.
		closed := l.Kubelet.pinsMemory() && (run.Barred(only) != 0 || run.Room("memory", only) == 0)
		largest[position] = map[string]int64{}
		for name := range zone.Resources {
			room := run.Room(name, only)
			switch {
			case name == admit.CPU && !l.Kubelet.pinsCPUs(), admit.IsMemory(name) && !l.Kubelet.pinsMemory():
				continue
			case closed && (name == admit.CPU || admit.IsMemory(name)):
				room = 0
			case name == admit.CPU && run.FullCores:
				room = min(room, run.PhysicalCPUs())
			}
			largest[position][name] = room - room%run.Grain(name)
		}
	}
	return largest
}
