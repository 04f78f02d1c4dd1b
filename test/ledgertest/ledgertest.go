// Package ledgertest builds ledgers and pods for tests.
package ledgertest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/nrt"
)

// GPU is the device resource of every zone.
const GPU = "nvidia.com/gpu"

// Gi is a gibibyte.
const Gi = 1 << 30

// Node is a ledger that is being filled.
type Node struct{ *nrt.Ledger }

// New returns an empty single-numa-node machine with both static managers. Each
// zone has cores of two threads and 64Gi to give. The first core is reserved.
func New(name string, zones, cores, gpus int) Node {
	l := &nrt.Ledger{Node: name, Kubelet: nrt.Kubelet{
		TopologyPolicy: "single-numa-node", TopologyScope: "container", CPUPolicy: "static", MemoryPolicy: "Static",
		Version: "v1.34.3", Source: "https://192.0.2.1:10250/configz",
	}}
	for z := range zones {
		zone := nrt.Zone{Name: nrt.ZoneName(z), KernelID: z, Distances: slices.Repeat([]int{21}, zones)}
		zone.Distances[z] = 10
		for core := z * cores; core < (z+1)*cores; core++ {
			zone.Cores = append(zone.Cores, []int{2 * core, 2*core + 1})
			zone.CPUs = append(zone.CPUs, 2*core, 2*core+1)
		}
		if z == 0 {
			zone.Reserved = []int{0, 1}
		}
		free := int64(len(zone.CPUs) - len(zone.Reserved))
		zone.Resources = map[string]nrt.Amount{
			"cpu":    {Capacity: int64(len(zone.CPUs)), Allocatable: free, Available: free},
			"memory": {Capacity: 68 * Gi, Allocatable: 64 * Gi, Available: 64 * Gi},
		}
		for range gpus {
			l.Devices = append(l.Devices, nrt.Device{Resource: GPU, ID: fmt.Sprint("gpu", len(l.Devices)), Zones: []int{z}})
			zone.Resources[GPU] = nrt.Amount{Capacity: int64(gpus), Allocatable: int64(gpus), Available: int64(gpus)}
		}
		l.Zones = append(l.Zones, zone)
	}
	return Node{l}
}

// Under sets the topology manager's policy and scope.
func (n Node) Under(policy, scope string) Node {
	n.Kubelet.TopologyPolicy, n.Kubelet.TopologyScope = policy, scope
	return n
}

// Hold adds a pod whose container "main" has the first free CPUs, memory and GPUs of some zones.
func (n Node) Hold(key string, cpus int, memory int64, gpus int, zones ...int) Node {
	c := nrt.Container{Name: "main"}
	if memory > 0 {
		c.Memory = []nrt.Block{{Resource: "memory", Bytes: memory, Zones: zones}}
	}
	var held nrt.Container
	for _, pod := range n.Pods {
		for _, other := range pod.Containers {
			held.CPUs, held.Devices = append(held.CPUs, other.CPUs...), append(held.Devices, other.Devices...)
		}
	}
	for _, z := range zones {
		zone := n.Zones[z]
		charge := func(name string, amount int64) {
			a := zone.Resources[name]
			a.Available -= amount
			zone.Resources[name] = a
		}
		for _, cpu := range zone.CPUs {
			if len(c.CPUs) < cpus && !slices.Contains(held.CPUs, cpu) && !slices.Contains(zone.Reserved, cpu) {
				c.CPUs = append(c.CPUs, cpu)
				charge("cpu", 1)
			}
		}
		for _, d := range n.Devices {
			if len(c.Devices) < gpus && slices.Contains(d.Zones, z) && !slices.ContainsFunc(held.Devices, func(h nrt.Device) bool { return h.ID == d.ID }) {
				c.Devices = append(c.Devices, d)
				charge(GPU, 1)
			}
		}
		part := min(memory, zone.Resources["memory"].Available)
		charge("memory", part)
		memory -= part
	}
	namespace, name, _ := strings.Cut(key, "/")
	n.Pods = append(n.Pods, nrt.Pod{Namespace: namespace, Name: name, UID: key, Containers: []nrt.Container{c}})
	slices.SortFunc(n.Pods, func(a, b nrt.Pod) int { return cmp.Compare(a.Key(), b.Key()) })
	return n
}

// Pod returns a pod with the given containers, each written as a name and its
// limits: "main cpu=2 memory=1Gi". Those named init* and sidecar* are what they say.
func Pod(key string, containers ...string) *corev1.Pod {
	namespace, name, _ := strings.Cut(key, "/")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(key)}}
	for _, text := range containers {
		fields := strings.Fields(text)
		c := corev1.Container{Name: fields[0], Resources: corev1.ResourceRequirements{Limits: Resources(fields[1:]...)}}
		switch {
		case strings.HasPrefix(c.Name, "sidecar"):
			c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			fallthrough
		case strings.HasPrefix(c.Name, "init"):
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
		default:
			pod.Spec.Containers = append(pod.Spec.Containers, c)
		}
	}
	return pod
}

// Resources parses entries such as "cpu=2".
func Resources(entries ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, entry := range entries {
		name, amount, _ := strings.Cut(entry, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}
