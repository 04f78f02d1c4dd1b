// Package snapshot holds what the agent knows of its node at one moment, and makes the
// policy input from it. It reads no file and no clock, and a snapshot never changes.
package snapshot

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
)

// Snapshot is the kubelet's last good reading, joined with the Node.
type Snapshot struct {
	Reading *nrt.Reading
	Ledger  *nrt.Ledger
	// Known is false until the kubelet has been read. The ledger then has only the machine's zones.
	Known bool
	// Node keeps its address while it is unchanged, which lets the engine reuse its converted form.
	Node *input.Node
	// Kubelet says whether the last attempt to read it succeeded.
	Kubelet KubeletState
	// SettleTime is how long the CPU manager is given to correct cpusets.
	SettleTime time.Duration
	// AssignedAt is the time of the assignments that are new in this snapshot.
	AssignedAt time.Time

	// Reassigned says that exclusive CPUs have changed hands since the snapshot before.
	Reassigned bool
	// InFlux says that a pod is arriving or leaving.
	InFlux bool
	// ClaimsCPUs says that a container has a claim from the DRA driver for CPUs.
	ClaimsCPUs bool

	// cpus is indexed by CPU ID.
	cpus []cpuState
}

// KubeletState is the outcome of an attempt to read the kubelet.
type KubeletState int

// The outcomes. KubeletAbsent is for a machine that has no kubelet and no cluster.
const (
	KubeletRead KubeletState = iota
	KubeletFailed
	KubeletAbsent
)

// Update is what one pass of the loop found.
type Update struct {
	// Reading and its Ledger are nil if the kubelet could not be read. The last ones then stand.
	Reading *nrt.Reading
	Ledger  *nrt.Ledger
	Kubelet KubeletState
	// Reconcile is how often the CPU manager corrects cpusets.
	Reconcile time.Duration
	// AssignedAt is when the assignments that are new in Reading were made.
	AssignedAt time.Time
	// Node is nil while the API server has not given it.
	Node *corev1.Node
}

type podKey struct{ namespace, name string }

type cpuState struct {
	online bool
	// position is that of its zone in the ledger.
	position int
	// core is all the threads of its core.
	core []int
	holder
	// since is when it got its holder, or lost the last one.
	since time.Time
	// leaving says that the holder is being deleted, so the CPU may be free already.
	leaving bool
}

// holder is the owner of an exclusive CPU, or zero.
type holder struct {
	pod       podKey
	container string
}

// First returns the snapshot of a machine whose kubelet has not been read.
func First(reading *nrt.Reading) *Snapshot {
	s := new(Snapshot).Next(Update{Reading: reading, Ledger: nrt.Account(reading), Kubelet: KubeletFailed})
	s.Known = false
	return s
}

// Next returns the snapshot that follows s.
func (s *Snapshot) Next(u Update) *Snapshot {
	next := *s
	next.Kubelet, next.Reassigned = u.Kubelet, false
	if u.Reading != nil {
		next.Reading, next.Ledger, next.Known = u.Reading, u.Ledger, true
		next.AssignedAt, next.SettleTime = u.AssignedAt, 2*u.Reconcile
	}
	if u.Reading != nil && (u.Ledger != s.Ledger || !maps.Equal(u.Reading.Pods, s.Reading.Pods)) {
		next.indexCPUs()
		next.indexPods()
		next.dateCPUs(s)
	}
	if node := ruleinput.Node(u.Node, next.Ledger); !reflect.DeepEqual(s.Node, node) {
		next.Node = node
	}
	return &next
}

func (s *Snapshot) indexCPUs() {
	s.cpus = make([]cpuState, 0, len(s.cpus))
	for position, zone := range s.Ledger.Zones {
		for _, cpu := range zone.CPUs {
			for len(s.cpus) <= cpu {
				s.cpus = append(s.cpus, cpuState{})
			}
			s.cpus[cpu] = cpuState{online: true, position: position}
		}
		for _, core := range zone.Cores {
			for _, cpu := range core {
				if s.isOnline(cpu) {
					s.cpus[cpu].core = core
				}
			}
		}
	}
}

func (s *Snapshot) indexPods() {
	s.InFlux, s.ClaimsCPUs = false, false
	for i := range s.Ledger.Pods {
		pod := &s.Ledger.Pods[i]
		object := s.Reading.Pods[pod.Key()]
		leaving := object != nil && object.DeletionTimestamp != nil
		s.InFlux = s.InFlux || object == nil || leaving || pod.Admitting
		for _, container := range pod.Containers {
			s.ClaimsCPUs = s.ClaimsCPUs || claimsCPUs(&container, nil)
			for _, cpu := range container.CPUs {
				// A pod's pool has no container name, and yields to the container that has the CPU.
				if s.isOnline(cpu) && s.cpus[cpu].container == "" {
					s.cpus[cpu].holder, s.cpus[cpu].leaving = holder{podKey{pod.Namespace, pod.Name}, container.Name}, leaving
				}
			}
		}
	}
	for _, pod := range s.Reading.Pods {
		s.InFlux = s.InFlux || pod.Status.Phase == corev1.PodPending && s.pod(podKey{pod.Namespace, pod.Name}) == nil
	}
}

// dateCPUs notes when each CPU last changed hands.
func (s *Snapshot) dateCPUs(previous *Snapshot) {
	for cpu := range s.cpus {
		state := &s.cpus[cpu]
		if cpu < len(previous.cpus) && previous.cpus[cpu].holder == state.holder {
			state.since = previous.cpus[cpu].since
		} else {
			state.since, s.Reassigned = s.AssignedAt, true
		}
	}
}

// ReassignedSince says whether any of cpus has changed hands after a moment.
func (s *Snapshot) ReassignedSince(moment time.Time, cpus []int) bool {
	return slices.ContainsFunc(cpus, func(cpu int) bool { return s.isOnline(cpu) && s.cpus[cpu].since.After(moment) })
}

// ZoneName returns the name of the zone that the kernel knows by an ID.
func (s *Snapshot) ZoneName(kernelID int) (string, bool) {
	for _, zone := range s.Ledger.Zones {
		if zone.KernelID == kernelID {
			return zone.Name, true
		}
	}
	return "", false
}

// Unpinned returns, as sorted "namespace/name", the pods that ask for a size of hugepages which the kubelet has charged to no zone.
func (s *Snapshot) Unpinned(hugepages string) (pods []string) {
	asks := func(c corev1.Container) bool {
		return !c.Resources.Limits.Name(corev1.ResourceName(hugepages), "").IsZero()
	}
	pinned := func(c nrt.Container) bool {
		return slices.ContainsFunc(c.Memory, func(b nrt.Block) bool { return b.Resource == hugepages })
	}
	for _, pod := range s.Ledger.Pods {
		object := s.Reading.Pods[pod.Key()]
		if object != nil && slices.ContainsFunc(slices.Concat(object.Spec.InitContainers, object.Spec.Containers), asks) && !slices.ContainsFunc(pod.Containers, pinned) {
			pods = append(pods, pod.Key())
		}
	}
	return pods
}

// pod returns nil for one that the kubelet does not have.
func (s *Snapshot) pod(key podKey) *nrt.Pod {
	i, found := slices.BinarySearchFunc(s.Ledger.Pods, key, func(pod nrt.Pod, key podKey) int {
		return cmp.Or(cmp.Compare(pod.Namespace, key.namespace), cmp.Compare(pod.Name, key.name))
	})
	if !found {
		return nil
	}
	return &s.Ledger.Pods[i]
}

func (s *Snapshot) isOnline(cpu int) bool { return cpu >= 0 && cpu < len(s.cpus) && s.cpus[cpu].online }
