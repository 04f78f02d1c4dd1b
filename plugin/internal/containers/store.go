// Package containers follows the runtime's containers through NRI and CRI.
// It never keeps their environment, arguments or mounts.
package containers

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Container is a container that runs, or is about to. It does not change once it is stored.
type Container struct {
	ID, Name, Image string
	Pod             Pod
	// CPUs and Mems are its cpuset as the runtime has it. Empty means all.
	CPUs, Mems string
	Shares     uint64
	// CgroupsPath is a path under the cgroupfs driver, and slice:prefix:ID under systemd's.
	CgroupsPath string
	Devices     []DeviceNode
	CDIDevices  []string
	// Seen is when the container was created, or else when it was found.
	Seen time.Time
}

// Pod is a container's sandbox.
type Pod struct {
	Namespace, Name, UID string
	Labels, Annotations  map[string]string
	// QOS is empty if the cgroup does not tell.
	QOS corev1.PodQOSClass
}

// DeviceNode is a device file in a container.
type DeviceNode struct {
	Path         string
	Block        bool
	Major, Minor int64
}

// qosOf reads the class from where the kubelet has put a pod's cgroup.
func qosOf(cgroup string) corev1.PodQOSClass {
	switch {
	case !strings.Contains(cgroup, "kubepods"):
		return ""
	case strings.Contains(cgroup, "besteffort"):
		return corev1.PodQOSBestEffort
	case strings.Contains(cgroup, "burstable"):
		return corev1.PodQOSBurstable
	}
	return corev1.PodQOSGuaranteed
}

// Store holds the started containers.
type Store struct {
	changed func()

	mu   sync.Mutex
	byID map[string]*Container
	// touched holds the IDs that NRI has reported on since a CRI list began, and is nil between lists.
	touched map[string]bool
}

// NewStore returns a Store that calls changed, which must not block, after each change.
func NewStore(changed func()) *Store {
	return &Store{changed: changed, byID: map[string]*Container{}}
}

// List returns the containers in no particular order.
func (s *Store) List() []*Container {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.byID))
}

// set stores a container, or with nil removes it.
func (s *Store) set(id string, container *Container) {
	s.mu.Lock()
	if container == nil {
		delete(s.byID, id)
	} else {
		s.sharePod(container)
		s.byID[id] = container
	}
	if s.touched != nil {
		s.touched[id] = true
	}
	s.mu.Unlock()
	s.changed()
}

// sharePod points a new container at the annotations that the store has for its pod already.
// Every event carries a copy of its own, and they may take 256 kB. The caller holds the lock.
func (s *Store) sharePod(container *Container) {
	for _, other := range s.byID {
		if other.Pod.UID == container.Pod.UID && maps.Equal(other.Pod.Annotations, container.Pod.Annotations) {
			container.Pod.Annotations = other.Pod.Annotations
			return
		}
	}
}

func (s *Store) get(id string) *Container {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[id]
}

// replace takes NRI's full list, which is newer than any CRI list under way.
func (s *Store) replace(byID map[string]*Container) {
	s.mu.Lock()
	s.byID, s.touched = byID, nil
	s.mu.Unlock()
	s.changed()
}

// resync replaces the containers with a slow list, except those that NRI reports on meanwhile.
func (s *Store) resync(list func() (map[string]*Container, error)) error {
	s.mu.Lock()
	s.touched = map[string]bool{}
	s.mu.Unlock()
	listed, err := list()

	s.mu.Lock()
	defer s.mu.Unlock()
	touched := s.touched
	if s.touched = nil; err != nil || touched == nil {
		return err
	}
	for id := range touched {
		if delete(listed, id); s.byID[id] != nil {
			listed[id] = s.byID[id]
		}
	}
	if !maps.Equal(listed, s.byID) {
		for id, container := range listed {
			if s.byID[id] != container {
				s.sharePod(container)
			}
		}
		s.byID = listed
		s.changed()
	}
	return nil
}
