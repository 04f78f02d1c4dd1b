//go:build linux

package locality

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// family is a metric without its labels' values.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

var families []family

func newFamily(kind prometheus.ValueType, name, help string, labels ...string) family {
	f := family{prometheus.NewDesc(name, help, labels, nil), kind}
	families = append(families, f)
	return f
}

const (
	counter = prometheus.CounterValue
	gauge   = prometheus.GaugeValue
)

var (
	cpuSeconds = newFamily(counter, "topokeeper_container_cpu_seconds_total",
		"CPU time that a container has spent in a zone.", "namespace", "pod", "container", "zone")
	memoryBytes = newFamily(gauge, "topokeeper_container_memory_bytes",
		"A container's anonymous memory, page cache and hugepages in a zone.", "namespace", "pod", "container", "zone")
	estimate = newFamily(gauge, "topokeeper_container_locality_ratio",
		"Estimated share of a container's memory that is local to where it runs.", "namespace", "pod", "container")
	migrations = newFamily(counter, "topokeeper_container_migrations_total",
		"Moves of a container's threads from one zone to another.", "namespace", "pod", "container")
	faults = newFamily(counter, "topokeeper_container_numa_faults_total",
		"Memory accesses sampled by NUMA balancing, by whether they were local or remote.", "namespace", "pod", "container", "access")
	migratedPages = newFamily(counter, "topokeeper_container_migrated_pages_total",
		"Pages of a container that NUMA balancing has moved.", "namespace", "pod", "container")

	allocations = newFamily(counter, "topokeeper_zone_allocations_total",
		"Page allocations, as in the zone's numastat.", "zone", "type")
	hugepagesFree = newFamily(gauge, "topokeeper_zone_hugepages_free_bytes",
		"Hugepages that the kernel has free in a zone.", "zone", "resource")
	hugepagesMissing = newFamily(gauge, "topokeeper_zone_hugepages_missing_bytes",
		"Hugepages that the kubelet believes free in a zone and the kernel does not.", "zone", "resource")

	hookUp = newFamily(gauge, "topokeeper_ebpf_hook_up",
		"Whether an eBPF hook works.", "hook")
	mapEntries = newFamily(gauge, "topokeeper_ebpf_map_entries",
		"Containers in the kernel's map of counters.")
	mapFull = newFamily(counter, "topokeeper_ebpf_map_full_total",
		"Containers that found the kernel's map of counters full.")
)

// collector makes series from each scrape's own reading, so none outlives its container.
type collector struct{ *Monitor }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range families {
		out <- f.desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	send := func(f family, value float64, labels ...string) {
		// A name that is not UTF-8 costs its own series, not the whole scrape.
		if metric, err := prometheus.NewConstMetric(f.desc, f.kind, value, labels...); err == nil {
			out <- metric
		}
	}

	report := c.report()
	for _, container := range report.Containers {
		name := slices.Clip([]string{container.Namespace, container.Pod, container.Name})
		for zone, seconds := range container.CPUSeconds {
			send(cpuSeconds, seconds, append(name, zone)...)
		}
		for zone, bytes := range container.MemoryBytes {
			send(memoryBytes, float64(bytes), append(name, zone)...)
		}
		if container.Locality != nil && container.Locality.Estimate != nil {
			send(estimate, *container.Locality.Estimate, name...)
		}
		if container.Migrations != nil {
			send(migrations, float64(*container.Migrations), name...)
		}
		if container.MigratedPages != nil {
			send(faults, float64(*container.LocalFaults), append(name, "local")...)
			send(faults, float64(*container.RemoteFaults), append(name, "remote")...)
			send(migratedPages, float64(*container.MigratedPages), name...)
		}
	}
	for _, zone := range report.Zones {
		for kind, pages := range zone.Allocations {
			send(allocations, float64(pages), zone.Name, kind)
		}
		for _, pages := range zone.Hugepages {
			send(hugepagesFree, float64(pages.Free), zone.Name, pages.Resource)
			if pages.Missing != nil {
				send(hugepagesMissing, float64(*pages.Missing), zone.Name, pages.Resource)
			}
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counters == nil {
		return
	}
	for hook, err := range c.counters.Hooks() {
		up := 0.0
		if err == nil {
			up = 1
		}
		send(hookUp, up, hook)
	}
	if entries, err := c.counters.Entries(); err == nil {
		send(mapEntries, float64(entries))
	}
	send(mapFull, float64(c.refused))
}
