//go:build linux

package locality

import "github.com/prometheus/client_golang/prometheus"

// family is a metric without its labels' values.
type family struct {
	desc       *prometheus.Desc
	kind       prometheus.ValueType
	name, help string
	labels     []string
}

var families []*family

func newFamily(kind prometheus.ValueType, name, help string, labels ...string) *family {
	f := &family{prometheus.NewDesc(name, help, labels, nil), kind, name, help, labels}
	families = append(families, f)
	return f
}

const (
	counter = prometheus.CounterValue
	gauge   = prometheus.GaugeValue
)

var (
	allocations = newFamily(counter, "topokeeper_zone_allocations_total",
		"Pages allocated, by the type in the zone's numastat: numa_hit, numa_miss and so on.", "zone", "type")
	hugepagesFree = newFamily(gauge, "topokeeper_zone_hugepages_free_bytes",
		"Hugepages that the kernel has free in a zone.", "zone", "resource")
	hugepagesMissing = newFamily(gauge, "topokeeper_zone_hugepages_missing_bytes",
		"Hugepages that the kubelet believes free in a zone and the kernel does not. It needs the Static memory manager.", "zone", "resource")

	hookUp = newFamily(gauge, "topokeeper_ebpf_hook_up",
		"1 if an eBPF hook works.", "hook")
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
	send := func(f *family, value float64, labels ...string) {
		// A name that is not UTF-8 costs its own series, not the whole scrape.
		if metric, err := prometheus.NewConstMetric(f.desc, f.kind, value, labels...); err == nil {
			out <- metric
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.refresh()
	if !c.options.TextMetrics {
		c.eachSeries(now, func(f *family, container *followed, label string, value float64) {
			send(f, value, []string{container.Namespace, container.Pod, container.Name, label}[:len(f.labels)]...)
		})
	}
	for _, zone := range c.zoneReports() {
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
