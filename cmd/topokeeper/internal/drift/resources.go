package drift

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/nrt"
)

const lag = "the live object may be behind, so compare again after the other exporter's next write"

func amounts(zone v1alpha2.Zone) (map[string]nrt.Amount, []string) {
	byName, order := map[string]nrt.Amount{}, []string{}
	for _, r := range zone.Resources {
		byName[r.Name] = nrt.Amount{Capacity: r.Capacity.Value(), Allocatable: r.Allocatable.Value(), Available: r.Available.Value()}
		order = append(order, r.Name)
	}
	return byName, order
}

func (c *comparison) resources(position int, theirs, ours v1alpha2.Zone) {
	live, liveOrder := amounts(theirs)
	agent, agentOrder := amounts(ours)
	shared := func(order []string, other map[string]nrt.Amount) string {
		return strings.Join(slices.DeleteFunc(order, func(name string) bool { _, ok := other[name]; return !ok }), ",")
	}
	c.add(ours.Name+" order of resources", shared(liveOrder, agent), shared(agentOrder, live), "the agent keeps one order, as a reordering is a write that makes the scheduler retry pods")

	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	for _, name := range union(live, agent) {
		r := resource{comparison: c, position: position, name: name}
		var inLive, inAgent bool
		r.theirs, inLive = live[name]
		r.ours, inAgent = agent[name]
		switch field := ours.Name + " " + name; {
		case !inLive:
			c.add(field, "", "present", r.missingFromLive())
		case !inAgent:
			c.add(field, "present", "", r.missingFromAgent())
		default:
			c.add(field+" capacity", number(r.theirs.Capacity), number(r.ours.Capacity), r.capacity())
			c.add(field+" allocatable", number(r.theirs.Allocatable), number(r.ours.Allocatable), r.allocatable())
			c.add(field+" available", number(r.theirs.Available), number(r.ours.Available), r.available())
		}
	}
}

// resource is one resource in one zone. Each of its reasons holds on the premise that the field differs.
type resource struct {
	*comparison
	position     int
	name         string
	theirs, ours nrt.Amount
}

func (r resource) isCPU() bool { return r.name == "cpu" }
func (r resource) isMemory() bool {
	return r.name == "memory" || strings.HasPrefix(r.name, "hugepages-")
}

// unmanaged is the reason if the kubelet has no manager for the resource, and otherwise empty.
func (r resource) unmanaged() string {
	const consequence = " manager is off, so the kubelet offers none; the agent publishes the machine's, or the scheduler would reject every pod that asks for some"
	switch kubelet := r.Ledger.Kubelet; {
	case r.isCPU() && strings.EqualFold(kubelet.CPUPolicy, "none"):
		return "the CPU" + consequence
	case r.isMemory() && strings.EqualFold(kubelet.MemoryPolicy, "none"):
		return "the memory" + consequence
	}
	return ""
}

func (r resource) devices(keep func(nrt.Device) bool) (ids []string) {
	for _, device := range r.Ledger.Devices {
		if device.Resource == r.name && keep(device) {
			ids = append(ids, device.ID)
		}
	}
	return ids
}

func (r resource) missingFromLive() string {
	switch {
	case r.unmanaged() != "":
		return r.unmanaged()
	case (r.isCPU() || r.isMemory()) && r.ours.Allocatable == 0:
		return "the zone has none to allocate; the agent publishes a zero where the other exporter leaves it out"
	case r.isCPU() || r.isMemory():
		return "the other exporter excludes it, or started before the kubelet offered it"
	}
	return "the other exporter excludes it, or started before its device plugin and never reads allocatable again"
}

func (r resource) missingFromAgent() string {
	switch {
	case slices.Contains(r.Excluded.Resources, r.name):
		return "the agent's exclude-list or an exclude rule leaves it out"
	case len(r.devices(func(d nrt.Device) bool { return len(d.Zones) == 0 })) > 0:
		return "its device plugin names no NUMA node of this machine, so it is in no zone"
	}
	return "the kubelet offers none in this zone now; the other exporter may have read allocatable only at its start"
}

func (r resource) capacity() string {
	switch {
	case r.isCPU():
		return "the agent counts the zone's online CPUs in sysfs; the other exporter's count is from its start"
	case r.isMemory() && r.theirs.Capacity == r.theirs.Allocatable:
		return "the agent reads the zone's total in sysfs; the other exporter repeats allocatable where it does not find the size"
	case r.isMemory():
		return "the agent reads the zone's total in sysfs; the other exporter's figure is from its start, or from another sysfs"
	}
	return r.allocatable()
}

func (r resource) allocatable() string {
	unhealthy := r.devices(func(d nrt.Device) bool { return d.Unhealthy && slices.Contains(d.Zones, r.position) })
	switch {
	case r.unmanaged() != "":
		return r.unmanaged()
	case len(unhealthy) > 0 && r.theirs.Allocatable > r.ours.Allocatable:
		return "the kubelet no longer offers " + output.Some(unhealthy, 3) + " (unhealthy); the other exporter may have read allocatable only at its start"
	}
	return "this is what the kubelet offers now; the other exporter may have read allocatable only at its start"
}

// A cause is a holding that the other exporter charges differently. Charged is by how much it charges less than the agent.
type cause struct {
	text    string
	charged int64
	// inexact says that the amount is not known, so that the cause can account for anything.
	inexact bool
}

func (r resource) available() string {
	gap := (r.ours.Allocatable - r.ours.Available) - (r.theirs.Allocatable - r.theirs.Available)
	if gap == 0 {
		return "follows from allocatable"
	}
	var texts []string
	if r.theirs.Available < 0 {
		texts = append(texts, "the other exporter went below zero by counting something twice")
	}
	var causes []cause
	for i := range r.Ledger.Pods {
		causes = append(causes, r.causes(&r.Ledger.Pods[i])...)
	}
	rest, inexact := gap, len(texts) > 0
	for _, c := range causes {
		rest, inexact = rest-c.charged, inexact || c.inexact
	}
	for _, c := range causes {
		// Unless they add up, only the causes that point the right way can be at work.
		if rest == 0 || c.inexact || c.charged > 0 == (gap > 0) {
			texts = append(texts, c.text)
		}
	}
	const shown = 3
	if len(texts) > shown {
		texts = append(texts[:shown], fmt.Sprintf("%d more of the kind", len(texts)-shown))
	}
	switch {
	case rest == 0 || inexact:
	case len(texts) > 0:
		texts = append(texts, "that does not add up to the difference: "+lag)
	case gap > 0:
		texts = append(texts, "no known cause: the other exporter may exclude a pod or watch one namespace, or "+lag)
	default:
		texts = append(texts, "no known cause: the other exporter may count a finished pod, or "+lag)
	}
	return strings.Join(texts, "; ")
}

func (r resource) causes(pod *nrt.Pod) (causes []cause) {
	listed := r.held(pod, func(c nrt.Container) bool { return c.Name != "" && !c.Init })
	if slices.Contains(r.Excluded.Pods, pod.Key()) {
		if listed == 0 {
			return nil
		}
		return []cause{{text: fmt.Sprintf("the agent excludes %s, which holds %d", pod.Key(), listed), charged: -listed}}
	}
	lasting := r.held(pod, func(c nrt.Container) bool { return !c.Init })
	if n := lasting - listed; n > 0 {
		causes = append(causes, cause{text: fmt.Sprintf("%s holds %d at pod level, which the other exporter ignores", pod.Key(), n), charged: n})
	}
	if n := r.held(pod, func(nrt.Container) bool { return true }) - lasting; n > 0 {
		causes = append(causes, cause{text: fmt.Sprintf("%s keeps %d for an init container, which the kubelet's API does not list", pod.Key(), n), charged: n})
	}
	spans := func(resource string, zones []int) bool {
		return resource == r.name && len(zones) > 1 && slices.Contains(zones, r.position)
	}
	for _, c := range pod.Containers {
		if slices.ContainsFunc(c.Memory, func(b nrt.Block) bool { return spans(b.Resource, b.Zones) }) {
			return append(causes, cause{text: pod.Key() + " has a block on several zones, which the agent splits as the kubelet did", inexact: true})
		}
		if slices.ContainsFunc(c.Devices, func(d nrt.Device) bool { return spans(d.Resource, d.Zones) }) {
			return append(causes, cause{text: pod.Key() + " has a device in several zones, which the agent takes once from each", inexact: true})
		}
	}
	return causes
}

// held returns how much some of a pod's containers hold in this zone, counting once what they share.
func (r resource) held(pod *nrt.Pod, counts func(nrt.Container) bool) int64 {
	var containers, podLevel int64
	units := map[string]bool{}
	for _, c := range pod.Containers {
		if !counts(c) {
			continue
		}
		for _, cpu := range c.CPUs {
			if r.isCPU() && slices.Contains(r.Ledger.Zones[r.position].CPUs, cpu) {
				units[strconv.Itoa(cpu)] = true
			}
		}
		for _, device := range c.Devices {
			if device.Resource == r.name && !device.Unhealthy && slices.Contains(device.Zones, r.position) {
				units[device.ID] = true
			}
		}
		for _, block := range c.Memory {
			switch {
			case block.Resource != r.name || !slices.Equal(block.Zones, []int{r.position}):
			case c.Name == "":
				podLevel += block.Bytes
			default:
				containers += block.Bytes
			}
		}
	}
	return int64(len(units)) + max(containers, podLevel)
}
