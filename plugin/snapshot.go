//go:build linux

package plugin

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/cluster"
	"github.com/topokeeper/topokeeper/plugin/internal/kubelet"
	"github.com/topokeeper/topokeeper/policies"
)

// snapshot is what the agent knows at one moment. Nothing in it changes once it is in force.
type snapshot struct {
	reading *nrt.Reading
	ledger  *nrt.Ledger
	// known is false until the kubelet has been read. The ledger then has only the machine's zones.
	known bool
	// node keeps its address while it is unchanged, which lets the engine reuse its converted form.
	node     *policies.Node
	excluded policies.Exclusions
	object   *v1alpha2.NodeResourceTopology
	// stale is why object may be out of date, and retry says that no event will tell when that ends.
	stale error
	retry bool
	// settle is the time that the CPU manager is given to correct cpusets.
	settle time.Duration
	// assignedAt is the time of the assignments that are new in this snapshot.
	assignedAt time.Time

	// The rest is derived by index.

	// cpus is indexed by CPU ID.
	cpus []cpuState
	// reassigned says that exclusive CPUs changed hands, and inFlux that a pod is arriving or leaving.
	reassigned, inFlux bool
}

type podKey struct{ namespace, name string }

type cpuState struct {
	online bool
	zone   int
	holder
	since time.Time
	// leaving says that the holder is being deleted, so the CPU may be free already.
	leaving bool
}

// holder is the owner of an exclusive CPU, or zero.
type holder struct {
	podKey
	container string
}

func firstSnapshot(node string, machine hardware.Machine) *snapshot {
	reading := &nrt.Reading{Node: node, Machine: machine}
	s := &snapshot{reading: reading, ledger: nrt.Account(reading), stale: errStarting}
	s.setNode(nil)
	s.index(&snapshot{})
	return s
}

// account takes a reading. For CPUs that were assigned before the first, changed gives the time.
func (s *snapshot) account(reading *nrt.Reading, ledger *nrt.Ledger, reconcile time.Duration, changed func() time.Time) {
	if s.assignedAt = time.Now(); !s.known {
		s.assignedAt = changed()
	}
	s.reading, s.ledger, s.known = reading, ledger, true
	s.settle = 2 * cmp.Or(reconcile, kubelet.DefaultReconcile)
}

// setNode joins the Node object, which may be nil, with the ledger.
func (s *snapshot) setNode(object *corev1.Node) {
	node := policies.Node{Name: s.ledger.Node}
	if object != nil {
		node = cluster.PolicyNode(object)
	}
	config := s.ledger.Kubelet
	node.TopologyManagerPolicy, node.TopologyManagerScope = config.TopologyPolicy, config.TopologyScope
	node.CPUManagerPolicy, node.MemoryManagerPolicy = config.CPUPolicy, config.MemoryPolicy
	for _, zone := range s.ledger.Zones {
		distances := make(map[string]int, len(zone.Distances))
		for i, distance := range zone.Distances {
			distances[s.ledger.Zones[i].Name] = distance
		}
		node.Zones = append(node.Zones, policies.Zone{
			Name: zone.Name, KernelID: zone.KernelID, Distances: distances,
			CPUCount: len(zone.CPUs), AllocatableCPUs: len(zone.CPUs) - len(zone.Reserved),
		})
	}
	if !reflect.DeepEqual(s.node, &node) {
		s.node = &node
	}
}

func (s *snapshot) index(previous *snapshot) {
	s.cpus = make([]cpuState, 0, len(previous.cpus))
	for i, zone := range s.ledger.Zones {
		for _, cpu := range zone.CPUs {
			for len(s.cpus) <= cpu {
				s.cpus = append(s.cpus, cpuState{})
			}
			s.cpus[cpu] = cpuState{online: true, zone: i}
		}
	}

	s.inFlux = false
	for i := range s.ledger.Pods {
		pod := &s.ledger.Pods[i]
		key := podKey{pod.Namespace, pod.Name}
		object := s.reading.Pods[pod.Key()]
		leaving := object != nil && object.DeletionTimestamp != nil
		s.inFlux = s.inFlux || object == nil || leaving || pod.Admitting
		for _, container := range pod.Containers {
			for _, cpu := range container.CPUs {
				if s.isOnline(cpu) && s.cpus[cpu].container == "" {
					s.cpus[cpu].holder, s.cpus[cpu].leaving = holder{key, container.Name}, leaving
				}
			}
		}
	}
	for _, pod := range s.reading.Pods {
		s.inFlux = s.inFlux || pod.Status.Phase == corev1.PodPending && s.pod(podKey{pod.Namespace, pod.Name}) == nil
	}

	s.reassigned = false
	for cpu := range s.cpus {
		state := &s.cpus[cpu]
		if cpu < len(previous.cpus) && previous.cpus[cpu].holder == state.holder {
			state.since = previous.cpus[cpu].since
		} else {
			state.since, s.reassigned = s.assignedAt, true
		}
	}
}

// pod returns nil for one that the kubelet does not have.
func (s *snapshot) pod(key podKey) *nrt.Pod {
	i, found := slices.BinarySearchFunc(s.ledger.Pods, key, func(pod nrt.Pod, key podKey) int {
		return cmp.Or(cmp.Compare(pod.Namespace, key.namespace), cmp.Compare(pod.Name, key.name))
	})
	if !found {
		return nil
	}
	return &s.ledger.Pods[i]
}

func (s *snapshot) isOnline(cpu int) bool { return cpu >= 0 && cpu < len(s.cpus) && s.cpus[cpu].online }

// zoneName takes the kernel's number of a NUMA node.
func (s *snapshot) zoneName(kernelID int) (string, bool) {
	for _, zone := range s.ledger.Zones {
		if zone.KernelID == kernelID {
			return zone.Name, true
		}
	}
	return "", false
}
