package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
)

// Node is what is known of one node. Any part may be missing.
type Node struct {
	Name string
	// Status is from an agent, or from a probe if Probed. AgentErr says why an agent gave none.
	Status   *query.Status
	Probed   bool
	AgentErr error

	// The rest is from the API server. Object is nil if that was not asked.
	Object *corev1.Node
	Pods   []*corev1.Pod
	APIErr error
	// Kubelet is read only for a node that gave no Status.
	Kubelet    nrt.Kubelet
	KubeletErr error
	// LastWriter is the field manager that last wrote its NodeResourceTopology's content.
	LastWriter string
}

// Check returns the findings on a node.
func (n *Node) Check(now time.Time) []Finding {
	r := &report{node: n.Name}
	if n.AgentErr != nil {
		r.split(Problem, "agent", n.AgentErr.Error(), "read the agent's log")
	}
	if n.Status != nil {
		r.kubelet(n.Status.Ledger.Kubelet, n.Status.Ledger.Zones)
		r.devices(n.Status.Ledger, n.Status)
		r.sources(n.Status.Sources, n.Probed)
		r.exclusions(n.Status)
	} else if n.Object != nil {
		if n.KubeletErr != nil {
			r.skipped("kubelet", fmt.Sprintf("its configuration could not be read through the API server: %v", n.KubeletErr))
		} else {
			r.kubelet(n.Kubelet, nil)
		}
		r.runtime(n.Object.Status.NodeInfo.ContainerRuntimeVersion)
		r.skipped("node", "devices, CRI and eBPF can be checked only by an agent, or with --local on the node")
	}
	r.writers(n)
	r.fingerprint(n, now)
	return r.findings
}

// split takes the fix from a message of the form "cause; remedy".
func (r *report) split(status Status, check, message, otherwise string) {
	if i := strings.LastIndex(message, "; "); i >= 0 {
		message, otherwise = message[:i], message[i+2:]
	}
	r.add(status, check, message, otherwise)
}

// kubelet takes nil zones for unknown ones.
func (r *report) kubelet(k nrt.Kubelet, zones []nrt.Zone) {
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
	switch k.TopologyPolicy {
	case "none":
		if len(zones) > 8 {
			fix += fmt.Sprintf(`; it will not start without the option max-allowable-numa-nodes: "%d"`, len(zones))
		}
		r.add(Problem, "topology-manager", "the policy is none, so the kubelet aligns nothing", fix)
	case "best-effort":
		r.add(Warning, "topology-manager", "under best-effort the kubelet admits misaligned pods, and the scheduler filters no node", fix)
	case "restricted":
		r.add(Warning, "topology-manager", "under restricted the kubelet rejects pods that scheduler-plugins does not filter", fix+", unless pods must span zones")
	}
	if k.CPUPolicy != "static" {
		r.add(Problem, "cpu-manager", "no container gets CPUs of its own, so none is tied to a zone",
			"drain the node, set cpuManagerPolicy: static and reservedSystemCPUs, delete cpu_manager_state, and restart the kubelet")
	}
	if k.MemoryPolicy != "Static" {
		r.add(Warning, "memory-manager", "memory and hugepages are neither pinned nor counted by zone",
			"drain the node, set memoryManagerPolicy: Static and reservedMemory, delete memory_manager_state, and restart the kubelet")
	}
}

func (r *report) devices(ledger *nrt.Ledger, status *query.Status) {
	if ledger.Kubelet.TopologyPolicy == "" || len(ledger.Zones) == 1 {
		return
	}
	plugins, drivers := map[string][]string{}, map[string][]string{}
	count := len(status.DRADevices)
	for _, d := range ledger.Devices {
		if slices.Contains(status.Excluded.Resources, d.Resource) {
			continue
		}
		if count++; len(d.Zones) == 0 {
			plugins[d.Resource] = append(plugins[d.Resource], d.ID)
		}
	}
	for _, d := range status.DRADevices {
		if len(d.Zones) == 0 {
			drivers[d.Driver] = append(drivers[d.Driver], d.ID)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		r.add(Problem, "devices", fmt.Sprintf("%s reports no NUMA node for %s, so the kubelet cannot align them", name, Some(plugins[name], 3)),
			"if /sys/bus/pci/devices/*/numa_node is -1, mend the firmware's or hypervisor's settings, and otherwise the device plugin's; for a device that has no locality, add the resource to excludeList")
	}
	for _, name := range slices.Sorted(maps.Keys(drivers)) {
		r.add(Warning, "devices", fmt.Sprintf("DRA driver %s reports no NUMA node for %s", name, Some(drivers[name], 3)),
			"use a version of the driver that publishes a NUMA node or a PCI address in its ResourceSlices")
	}
	if len(plugins)+len(drivers) == 0 {
		r.ok("devices", fmt.Sprintf("%d found, none without a NUMA node", count))
	}
}

// sourceAdvice has, for each source, what is lost without it and how to mend it.
var sourceAdvice = map[string]struct{ loss, fix string }{
	query.SourcePodResources:  {"nothing is published", "check that the kubelet runs, and that the chart's kubelet.dir is its directory"},
	query.SourceKubeletConfig: {"nothing is published", "set --kubelet-config-uri to the kubelet's configz or its file"},
	query.SourceCheckpoints:   {"what only init containers hold is not counted", "point --kubelet-state-dir at the kubelet's directory"},
	query.SourceAPIServer:     {"pods and the Node are unknown", "check the agent's RBAC and its route to the API server"},
	query.SourceNRI:           {"no container is checked before it starts", "run topokeeper enable-nri on the node and restart containerd, or point --nri-socket at the socket"},
	query.SourceCRI:           {"containers are known only through NRI", "point --cri-socket at the runtime's socket"},
	query.SourceEBPF:          {"CPU time is not counted by zone", "give the agent CAP_BPF and CAP_PERFMON on a kernel with BTF, or set --ebpf=false"},
	query.SourcePolicy:        {"no rule is in force", "mend that file, and try it with topokeeper policy test; until then the last good rules apply"},
	query.SourcePublisher:     {"the scheduler gets nothing from this agent", "check the CRD and the agent's RBAC"},
}

func (r *report) sources(sources []query.Source, probed bool) {
	unreachable := slices.ContainsFunc(sources, func(s query.Source) bool { return s.Name == query.SourcePodResources && !s.OK })
	for _, s := range sources {
		advice := sourceAdvice[s.Name]
		fix := cmp.Or(advice.fix, "read the agent's log")
		switch {
		case s.Off && probed && (s.Name == query.SourcePolicy || s.Name == query.SourcePublisher):
		case unreachable && !s.OK && (s.Name == query.SourceKubeletConfig || s.Name == query.SourceCheckpoints):
			r.skipped(s.Name, "it is read only once the kubelet answers")
		case s.Off:
			r.skipped(s.Name, strings.TrimSuffix("it is off, so "+advice.loss, ", so "))
		case s.OK && s.Name == query.SourceKubeletConfig && !strings.Contains(s.Detail, " "):
			// The kubelet's own line says where it was read.
		case s.OK:
			r.ok(s.Name, cmp.Or(s.Detail, "it works"))
		case s.Name == query.SourcePolicy || s.Name == query.SourceCheckpoints || s.Name == query.SourceNRI:
			r.add(Problem, s.Name, strings.TrimSuffix(s.Detail, "; see topokeeper enable-nri"), fix)
		default:
			r.split(Problem, s.Name, s.Detail, fix)
		}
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

// runtime judges NRI by the runtime's version alone.
func (r *report) runtime(id string) {
	name, number, _ := strings.Cut(id, "://")
	v, err := version.ParseGeneric(number)
	since := map[string][2]*version.Version{
		"containerd": {version.MajorMinor(1, 7), version.MajorMinor(2, 0)},
		"cri-o":      {version.MajorMinor(1, 26), version.MajorMinor(1, 30)},
	}
	switch steps, known := since[name]; {
	case !known || err != nil:
		r.skipped(query.SourceNRI, fmt.Sprintf("whether the runtime %q has NRI is not known", id))
	case v.LessThan(steps[0]):
		r.add(Problem, query.SourceNRI, name+" "+number+" has no NRI, so no container could be checked before it starts",
			fmt.Sprintf("upgrade to %s %s or later, or install with nri.enabled=false", name, steps[1]))
	case v.LessThan(steps[1]):
		fix := map[string]string{"containerd": "run topokeeper enable-nri on the node, and restart containerd", "cri-o": "set enable_nri = true under [crio.nri], and restart CRI-O"}
		r.add(Warning, query.SourceNRI, name+" "+number+" has NRI off unless it was turned on", fix[name])
	default:
		r.ok(query.SourceNRI, name+" "+number+" has NRI on unless it was turned off")
	}
}

// exporters are the programs known to write a NodeResourceTopology.
var exporters = []string{"nfd-topology-updater", "resource-topology-exporter", "nri-resource-policy-topology-aware", "nri-resource-policy-balloons", "koordlet"}

func (r *report) writers(n *Node) {
	const check = "other-writer"
	if n.Object == nil || n.APIErr != nil {
		r.skipped(check, n.whyNoAPI())
		return
	}
	var rivals []string
	for _, pod := range n.Pods {
		for _, c := range pod.Spec.Containers {
			words := strings.Join(slices.Concat([]string{c.Image}, c.Command), " ")
			i := slices.IndexFunc(exporters, func(name string) bool { return strings.Contains(words, name) })
			// Under nfd-topology-updater's name and flags, our own image is no rival.
			if i >= 0 && pod.Status.Phase == corev1.PodRunning && !strings.Contains(c.Image, "topokeeper") {
				rivals = append(rivals, fmt.Sprintf("%s in namespace %s", exporters[i], pod.Namespace))
				break
			}
		}
	}
	var others []string
	if n.LastWriter != "" && n.LastWriter != kube.FieldManager {
		others = []string{n.LastWriter}
	}
	const fix = "remove that exporter from the node, or turn off its publishing; until then run topokeeper with --no-publish"
	switch {
	case len(rivals)+len(others) == 0:
		r.ok(check, "nothing else writes the node's object")
	case n.Status != nil && !n.Probed && slices.ContainsFunc(n.Status.Sources, func(s query.Source) bool { return s.Name == query.SourcePublisher && s.Off }):
		r.ok(check, "the agent leaves the node's object to "+Some(append(rivals, others...), 3))
	case len(rivals) > 0:
		r.add(Problem, check, Some(rivals, 3)+" would fight over the node's object", fix)
	default:
		r.add(Warning, check, "the node's object was last written by "+Some(others, 3), fix)
	}
}

func (n *Node) whyNoAPI() string {
	if n.APIErr != nil {
		return n.APIErr.Error()
	}
	return "it needs a cluster; set --kubeconfig"
}
