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

// Account gives what the function [Account] would.
func (a *Accountant) Account(r *Reading) *Ledger {
	at := positionsOf(r.Machine)
	if !maps.Equal(at, a.at) {
		*a = Accountant{at: at}
	}
	ledger := &Ledger{Node: r.Node, Kubelet: r.Kubelet, Pods: a.activePods(r)}
	ledger.Devices = knownDevices(r, at, ledger.Pods)
	ledger.Zones = accountZones(r, ledger.Devices, ledger.Pods)
	return ledger
}

func accountZones(r *Reading, devices []Device, pods []Pod) []Zone {
	zones := make([]Zone, len(r.Machine.Zones))
	for i, zone := range r.Machine.Zones {
		name := ZoneName(i)
		if r.KernelZoneNames {
			name = ZoneName(zone.KernelID)
		}
		zones[i] = Zone{
			Name: name, KernelID: zone.KernelID, CPUs: zone.CPUs, Cores: zone.Cores, Distances: zone.Distances,
			Resources: map[string]Amount{},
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
	for i := range zones {
		amount := Amount{Capacity: int64(len(zones[i].CPUs))}
		for _, cpu := range zones[i].CPUs {
			switch {
			case allocatable[cpu] && !held[cpu] || len(offered) == 0:
				amount.Allocatable++
				amount.Available++
			case allocatable[cpu]:
				amount.Allocatable++
			default:
				zones[i].Reserved = append(zones[i].Reserved, cpu)
			}
		}
		zones[i].Resources[cpuName] = amount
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
