package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/daemon"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
)

// node is what is known of one node. Any part may be missing.
type node struct {
	name string
	// status is from an agent, or from this machine if probed. agentErr says why an agent gave none.
	status   *query.Status
	probed   bool
	agentErr error
	// agent has the peer that gave the status, if there is one.
	agent []client.Peer
	// rejected are the pods that the agent has recently seen the kubelet reject, as "namespace/name".
	rejected []string
	policy   daemon.PolicyStatus

	// The rest is from the API server. object is nil if that was not asked, and published if the node has none.
	object    *corev1.Node
	published *v1alpha2.NodeResourceTopology
	pods      []*corev1.Pod
	guarded   bool
	apiErr    error
	// kubelet is read only for a node that gave no status.
	kubelet    nrt.Kubelet
	kubeletErr error
}

func (n *node) check(now time.Time) []Finding {
	r := &report{node: n.name}
	if n.agentErr != nil {
		r.split(Problem, "agent", n.agentErr.Error(), "read the agent's log")
	}
	if n.status != nil {
		r.kubelet(n.status.Ledger.Kubelet, n.status.Ledger.Zones, pinsCPUsByDRA(n))
		r.zones(n.status.Ledger.Zones)
		r.devices(n.status)
		r.sources(n.status, n.probed)
		r.rules(n.policy)
		r.exclusions(n.status)
	} else if n.object != nil {
		if n.kubeletErr != nil {
			r.skipped("kubelet", fmt.Sprintf("its configuration could not be read through the API server: %v", n.kubeletErr))
		} else {
			r.kubelet(n.kubelet, nil, pinsCPUsByDRA(n))
		}
		r.runtime(n.object.Status.NodeInfo.ContainerRuntimeVersion)
		r.skipped("node", "devices, CRI and eBPF can be checked only by an agent, or with --local on the node")
	}
	r.writers(n)
	r.fingerprint(n, now)
	r.room(n)
	r.rejections(n, now)
	r.restart(n)
	return r.findings
}

// pinsCPUsByDRA says whether dra-driver-cpu is on the node. It needs the kubelet's CPU manager to be off.
func pinsCPUsByDRA(n *node) bool {
	if n.status == nil {
		return slices.ContainsFunc(n.pods, func(pod *corev1.Pod) bool {
			return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return strings.Contains(c.Image, "dra-driver-cpu") })
		})
	}
	return slices.ContainsFunc(n.status.DRADevices, func(d input.Device) bool { return d.Driver == "dra.cpu" }) ||
		slices.ContainsFunc(n.status.Ledger.Pods, func(pod nrt.Pod) bool {
			return slices.ContainsFunc(pod.Containers, func(c nrt.Container) bool { return c.CPUsClaimed })
		})
}

// split takes the fix from a message of the form "cause; remedy".
func (r *report) split(status Status, check, message, otherwise string) {
	if i := strings.LastIndex(message, "; "); i >= 0 {
		message, otherwise = message[:i], message[i+2:]
	}
	r.add(status, check, message, otherwise)
}

// kubelet takes nil zones for unknown ones.
func (r *report) kubelet(k nrt.Kubelet, zones []nrt.Zone, cpusByDRA bool) {
	if k.TopologyPolicy == "" {
		r.add(Problem, "kubelet", "no kubelet has been read, so nothing here places pods by zone", "mend podresources and kubelet-config; with --local, run this on a Kubernetes node, as root")
		return
	}
	r.ok("kubelet", fmt.Sprintf("topology manager %s at %s scope, CPU manager %s, memory manager %s, read from %s",
		k.TopologyPolicy, k.TopologyScope, k.CPUPolicy, k.MemoryPolicy, k.Source))
	if len(zones) == 1 {
		r.ok("zones", "the machine has one zone, so everything on it is aligned")
		return
	}
	if last := len(zones) - 1; last > 0 && zones[last].KernelID >= 64 {
		r.add(Problem, "zones", fmt.Sprintf("the machine has NUMA node %d, and the kubelet's managers handle only 0 to 63", zones[last].KernelID),
			"keep such nodes offline, which for a GPU's memory is a setting of its driver")
	}
	fix := "set topologyManagerPolicy: single-numa-node in the kubelet's configuration, and restart it"
	cpusByDRA = cpusByDRA && k.CPUPolicy != "static"
	switch {
	case cpusByDRA:
		r.ok("cpu-manager", "it is off, and dra-driver-cpu pins the CPUs that pods claim")
	case k.TopologyPolicy == "none":
		if len(zones) > 8 {
			fix += fmt.Sprintf(`; it will not start without the option max-allowable-numa-nodes: "%d"`, len(zones))
		}
		r.add(Problem, "topology-manager", "the policy is none, so the kubelet aligns nothing", fix)
	case k.TopologyPolicy == "best-effort":
		r.add(Warning, "topology-manager", "under best-effort the kubelet admits misaligned pods, and the scheduler filters no node", fix)
	case k.TopologyPolicy == "restricted":
		r.add(Warning, "topology-manager", "under restricted the kubelet rejects pods that scheduler-plugins does not filter", fix+", unless pods must span zones")
	}
	if k.CPUPolicy != "static" && !cpusByDRA {
		r.add(Problem, "cpu-manager", "no container gets CPUs of its own, so none is tied to a zone",
			"drain the node, set cpuManagerPolicy: static and reservedSystemCPUs, delete cpu_manager_state, and restart the kubelet")
	}
	if k.MemoryPolicy != "Static" {
		r.add(Warning, "memory-manager", "memory and hugepages are neither pinned nor counted by zone",
			"drain the node, set memoryManagerPolicy: Static and reservedMemory, delete memory_manager_state, and restart the kubelet")
	}
}

func (r *report) zones(zones []nrt.Zone) {
	var renamed, missing []string
	for position, zone := range zones {
		if zone.Name != nrt.ZoneName(position) {
			renamed = append(renamed, zone.Name)
		}
		for other := range zones {
			if other != position && (other >= len(zone.Distances) || zone.Distances[other] == 0) {
				missing = append(missing, zone.Name+" to "+zones[other].Name)
			}
		}
	}
	if renamed != nil {
		r.add(Warning, "zone-names", "scheduler-plugins takes a zone's number for its position, and so fails on "+output.Some(renamed, 3),
			"unless the scheduler is KAI, set the chart's zoneNames to position")
	}
	if missing != nil {
		r.add(Warning, "distances", "the object has no cost for "+output.Some(missing, 4),
			"look for a NUMA node that is offline; only scoring by distance is affected")
	}
}

func (r *report) devices(status *query.Status) {
	ledger := status.Ledger
	if ledger.Kubelet.TopologyPolicy == "" || len(ledger.Zones) == 1 {
		return
	}
	plugins, drivers := map[string][]string{}, map[string][]string{}
	count := len(status.DRADevices)
	for _, d := range ledger.Devices {
		if slices.Contains(status.Excluded.Resources, d.Resource) || len(d.Zones) == 0 && status.NeedsNoZone(d.Resource) {
			continue
		}
		if count++; len(d.Zones) == 0 {
			plugins[d.Resource] = append(plugins[d.Resource], d.ID)
		}
	}
	for _, d := range status.DRADevices {
		if len(d.Zones) == 0 && !status.NeedsNoZone(d.Driver) {
			drivers[d.Driver] = append(drivers[d.Driver], d.ID)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		r.add(Problem, "devices", fmt.Sprintf("%s reports no NUMA node for %s, so the kubelet cannot align them", name, output.Some(plugins[name], 3)),
			"if /sys/bus/pci/devices/*/numa_node is -1, mend the firmware's or hypervisor's settings, and otherwise the device plugin's; for a device that has no locality, add the resource to resourcesWithoutZone in the configuration")
	}
	for _, name := range slices.Sorted(maps.Keys(drivers)) {
		r.add(Warning, "devices", fmt.Sprintf("DRA driver %s reports no NUMA node for %s", name, output.Some(drivers[name], 3)),
			"use a version of the driver that publishes a NUMA node or a PCI address in its ResourceSlices")
	}
	if len(plugins)+len(drivers) == 0 {
		r.ok("devices", fmt.Sprintf("%d found, none without a NUMA node", count))
	}
}

// rules reports the rules that loaded, but do not do what their author meant.
func (r *report) rules(policy daemon.PolicyStatus) {
	for _, warning := range policy.Warnings {
		r.split(Warning, query.SourcePolicy, warning, "mend it, and try the set with topokeeper policy test --strict")
	}
	for _, rule := range policy.Suspended {
		r.add(Warning, query.SourcePolicy, "the rule "+rule+" is suspended, as it ran out of time for several pods", "make the rule quicker, or raise --policy-timeout")
	}
}

func (r *report) exclusions(status *query.Status) {
	for _, name := range status.Excluded.Resources {
		if name == "cpu" || name == "memory" || strings.HasPrefix(name, "hugepages-") {
			r.add(Problem, "exclusions", name+" is left out of the object, so the scheduler refuses this node to every pod that requests it",
				"take "+name+" out of the exclude-list or rule")
		}
	}
}

func (n *node) whyNoAPI() string {
	if n.apiErr != nil {
		return n.apiErr.Error()
	}
	return "it needs a cluster; set --kubeconfig"
}
