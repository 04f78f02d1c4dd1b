package nrt

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	cpuName    = string(corev1.ResourceCPU)
	memoryName = string(corev1.ResourceMemory)
)

// Account works out what each zone has, and what is left of it.
func Account(r *Reading) *Ledger { return new(Accountant).Account(r) }

// Account gives what the function [Account] would. If that equals the last ledger, it returns the last one itself.
func (a *Accountant) Account(r *Reading) *Ledger {
	if positions := positionsOf(r.Machine); !maps.Equal(positions, a.positions) {
		*a = Accountant{positions: positions}
	}
	ledger := &Ledger{Node: r.Node, Kubelet: r.Kubelet, Pods: a.activePods(r)}
	ledger.Devices = knownDevices(r, a.positions, ledger.Pods)
	ledger.Zones = accountZones(r, ledger.Devices, ledger.Pods)
	if a.last == nil || !sameLedger(a.last, ledger) {
		a.last = ledger
	}
	return a.last
}

func accountZones(r *Reading, devices []Device, pods []Pod) []Zone {
	zones := make([]Zone, len(r.Machine.Zones))
	positions := positionsOf(r.Machine)
	for position, zone := range r.Machine.Zones {
		name := ZoneName(position)
		if r.KernelZoneNames {
			name = ZoneName(zone.KernelID)
		}
		zones[position] = Zone{
			Name: name, KernelID: zone.KernelID, CPUs: zone.CPUs, Cores: zone.Cores, Distances: zone.Distances,
			MemoryGroup: positions.ofKernelIDs(r.Checkpoints.Groups[zone.KernelID]), Resources: map[string]Amount{},
		}
	}
	accountCPUs(zones, r, pods)
	accountMemory(zones, r, pods)
	accountDevices(zones, devices, pods)
	return zones
}

func accountCPUs(zones []Zone, r *Reading, pods []Pod) {
	// With the CPU manager off the kubelet offers no CPUs. Publishing that
	// would make the scheduler refuse every pod, so all count as allocatable.
	offered := r.Allocatable.GetCpuIds()
	count := 0
	for _, zone := range zones {
		for _, cpu := range zone.CPUs {
			count = max(count, cpu+1)
		}
	}
	allocatable, held := make([]bool, count), make([]bool, count)
	mark := func(set []bool, cpu int) {
		if cpu >= 0 && cpu < count {
			set[cpu] = true
		}
	}
	for _, cpu := range offered {
		mark(allocatable, int(cpu))
	}
	for _, pod := range pods {
		for _, container := range pod.Containers {
			for _, cpu := range container.CPUs {
				mark(held, cpu)
			}
		}
	}
	for position := range zones {
		zone := &zones[position]
		amount := Amount{Capacity: int64(len(zone.CPUs))}
		for _, cpu := range zone.CPUs {
			if !allocatable[cpu] && len(offered) > 0 {
				zone.Reserved = append(zone.Reserved, cpu)
				continue
			}
			amount.Allocatable++
			if !held[cpu] {
				amount.Available++
			}
		}
		zone.Resources[cpuName] = amount
	}
}

// ResourceNames returns the names of all zones' resources, sorted.
func (l *Ledger) ResourceNames() []string {
	var names []string
	for _, zone := range l.Zones {
		names = slices.AppendSeq(names, maps.Keys(zone.Resources))
	}
	return sortedSet(names)
}

func hugepagesName(size int64) string {
	return corev1.ResourceHugePagesPrefix + resource.NewQuantity(size, resource.BinarySI).String()
}

func isHugepages(name string) bool { return strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) }

// sortedSet sorts s in place and drops repeats.
func sortedSet[T cmp.Ordered](s []T) []T {
	slices.Sort(s)
	return slices.Compact(s)
}
