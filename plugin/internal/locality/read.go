//go:build linux

package locality

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/policies/input"
)

// How long a reading is reused. Reading a v2 cgroup's memory makes the kernel
// gather its statistics from every CPU, so that is done less often.
const (
	countersAge = time.Second
	memoryAge   = 10 * time.Second
	// Each audit reads a container's cpuset, and an audit follows each change of it. This is for when there are none.
	cpusetAge = 3 * time.Minute
)

// Locality returns what audit rules see of a container, or nil if nothing could be measured.
func (m *Monitor) Locality(id string) *input.Locality {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.refresh()
	f := m.followed[id]
	if f == nil {
		return nil
	}
	m.readMemory(f, now)
	return f.locality(now, *m.zones)
}

// Cpuset returns the CPUs, and the kernel IDs of the memory zones, that a container's cgroup allows now.
func (m *Monitor) Cpuset(id string) (cpus, memoryKernelIDs []int, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.apply()
	if f := m.followed[id]; f != nil {
		cpus, memoryKernelIDs = m.readCpuset(f, m.now())
	}
	return cpus, memoryKernelIDs, len(cpus) > 0
}

// Report returns a [query.LocalityReport].
func (m *Monitor) Report(context.Context) (any, error) { return m.report(), nil }

func (m *Monitor) report() query.LocalityReport {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.refresh()
	report := query.LocalityReport{Time: now, EBPF: m.Source(), Containers: []query.ContainerUsage{}}
	report.Zones = m.zoneReports()
	for _, f := range m.byName() {
		m.readMemory(f, now)
		report.Containers = append(report.Containers, m.usage(f, now))
	}
	return report
}

func (m *Monitor) zoneReports() (zones []query.ZoneUsage) {
	for position, zone := range *m.zones {
		usage := m.zoneUsage[position]
		zones = append(zones, query.ZoneUsage{Name: zone.Name, Allocations: usage.Allocations, Hugepages: m.hugepages(usage, zone.KernelID)})
	}
	return zones
}

// byName returns the containers in order. A restarted one can overlap with the one it replaces, and the newer has the name.
func (m *Monitor) byName() []*followed {
	if m.named == nil {
		compare := func(a, b *followed) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Name, b.Name))
		}
		all := slices.SortedFunc(maps.Values(m.followed), func(a, b *followed) int { return cmp.Or(compare(a, b), b.arrival-a.arrival) })
		m.named = slices.CompactFunc(all, func(a, b *followed) bool { return compare(a, b) == 0 })
	}
	return m.named
}

func (m *Monitor) usage(f *followed, now time.Time) query.ContainerUsage {
	usage := query.ContainerUsage{
		Namespace: f.Namespace, Pod: f.Pod, Name: f.Name,
		Locality: f.locality(now, *m.zones), Cores: f.cores, Migrations: f.counts.Migrations,
	}
	if b := f.counts.Balancing; b != nil {
		usage.LocalFaults, usage.RemoteFaults, usage.MigratedPages = &b.LocalFaults, &b.RemoteFaults, &b.MigratedPages
	}
	if f.counts.CPU != nil {
		usage.CPUSeconds = map[string]float64{}
		for position, spent := range f.counts.CPU {
			if zone := (*m.zones)[position]; len(zone.CPUs) > 0 {
				usage.CPUSeconds[zone.Name] = spent.Seconds()
			}
		}
	}
	if f.memory != nil {
		usage.MemoryBytes = map[string]int64{}
		for position, bytes := range f.memory {
			usage.MemoryBytes[(*m.zones)[position].Name] = bytes
		}
	}
	return usage
}

// refresh reads whatever is stale, other than containers' memory, and returns the time.
func (m *Monitor) refresh() time.Time {
	m.apply()
	now := m.now()
	if now.Sub(m.zonesAt) >= countersAge {
		m.zoneUsage, m.hugepageSizes, m.zonesAt = nil, nil, now
		for _, zone := range *m.zones {
			usage := hardware.ReadUsage(m.options.Sysfs, zone.KernelID)
			m.zoneUsage = append(m.zoneUsage, usage)
			for size, pool := range usage.Hugepages {
				if pool.Free < pool.Total && !slices.Contains(m.hugepageSizes, size) {
					m.hugepageSizes = append(m.hugepageSizes, size)
				}
			}
		}
	}
	if m.counters != nil && now.Sub(m.readAt) >= countersAge {
		counts, err := m.counters.Read()
		if err != nil {
			m.options.Logger.Warn("eBPF counters cannot be read", "error", err)
		}
		for _, f := range m.followed {
			if f.counted {
				f.observe(now, counts[f.cgroup])
			} else {
				m.startCounting(f)
			}
		}
		m.readAt = now
	}
	return now
}

func (m *Monitor) readMemory(f *followed, now time.Time) {
	if now.Sub(f.memoryAt) < memoryAge {
		return
	}
	f.memory = nil
	bytes, err := f.cgroup.Memory(m.hugepageSizes)
	if err != nil {
		m.options.Logger.Debug("a container's memory cannot be read", "container", f.ID, "error", err)
		return
	}
	f.memoryAt = now
	for _, zone := range *m.zones {
		f.memory = append(f.memory, bytes[zone.KernelID])
	}
	if f.cpuShares == nil && now.Sub(f.confinedAt) >= cpusetAge {
		m.readCpuset(f, now)
	}
}

// readCpuset returns nothing if the cgroup cannot be read.
func (m *Monitor) readCpuset(f *followed, now time.Time) (cpus, mems []int) {
	f.confined, f.confinedAt = nil, now
	cpus, mems, err := f.cgroup.Cpuset()
	if err != nil || len(cpus) == 0 {
		return nil, nil
	}
	zones := *m.zones
	for position, zone := range zones {
		if !slices.ContainsFunc(cpus, func(cpu int) bool { return !slices.Contains(zone.CPUs, cpu) }) {
			f.confined = make([]float64, len(zones))
			f.confined[position] = 1
		}
	}
	return cpus, mems
}
