//go:build linux

package locality

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// The containers' metrics. Each has at most one label after the container's three.
var (
	cpuSeconds = newFamily(counter, "topokeeper_container_cpu_seconds_total",
		"CPU time that a container has spent in a zone, with that of threads running now. It needs eBPF.", "namespace", "pod", "container", "zone")
	memoryBytes = newFamily(gauge, "topokeeper_container_memory_bytes",
		"A container's anonymous memory, page cache and hugepages in a zone. It needs cgroup v1, or v2 on Linux 5.10.", "namespace", "pod", "container", "zone")
	estimate = newFamily(gauge, "topokeeper_container_locality_ratio",
		"Estimated share of a container's memory that is local to where it runs.", "namespace", "pod", "container")
	migrations = newFamily(counter, "topokeeper_container_migrations_total",
		"Moves of a container's threads from one zone to another. It needs eBPF.", "namespace", "pod", "container")
	faults = newFamily(counter, "topokeeper_container_numa_faults_total",
		"Memory accesses sampled by NUMA balancing, by access: local or remote. It needs eBPF and kernel.numa_balancing.", "namespace", "pod", "container", "access")
	migratedPages = newFamily(counter, "topokeeper_container_migrated_pages_total",
		"Pages of a container that NUMA balancing has moved. It needs eBPF and kernel.numa_balancing.", "namespace", "pod", "container")
)

// eachSeries measures the containers and yields their series, one family after the other. Label is the value of the fourth label.
func (m *Monitor) eachSeries(now time.Time, yield func(f *family, container *followed, label string, value float64)) {
	all, zones := m.byName(), *m.zones
	for _, c := range all {
		for position, spent := range c.counts.CPU {
			if len(zones[position].CPUs) > 0 {
				yield(cpuSeconds, c, zones[position].Name, spent.Seconds())
			}
		}
	}
	for _, c := range all {
		m.readMemory(c, now)
		for position, bytes := range c.memory {
			yield(memoryBytes, c, zones[position].Name, float64(bytes))
		}
	}
	for _, c := range all {
		if chance := c.estimate(now); chance != nil {
			yield(estimate, c, "", *chance)
		}
	}
	for _, c := range all {
		if moves := c.counts.Migrations; moves != nil {
			yield(migrations, c, "", float64(*moves))
		}
	}
	for _, c := range all {
		if balancing := c.counts.Balancing; balancing != nil {
			yield(faults, c, "local", float64(balancing.LocalFaults))
			yield(faults, c, "remote", float64(balancing.RemoteFaults))
		}
	}
	for _, c := range all {
		if balancing := c.counts.Balancing; balancing != nil {
			yield(migratedPages, c, "", float64(balancing.MigratedPages))
		}
	}
}

// WriteMetrics writes the containers' series in Prometheus's text format.
// It holds the monitor's lock meanwhile, so w must not wait for a peer.
func (m *Monitor) WriteMetrics(w io.Writer) (err error) {
	const chunk = 32 << 10
	m.mu.Lock()
	defer m.mu.Unlock()
	text := bytes.NewBuffer(make([]byte, 0, chunk+bytes.MinRead))
	var last *family
	m.eachSeries(m.refresh(), func(f *family, container *followed, label string, value float64) {
		if container.labels == "" || err != nil {
			return
		}
		if f != last {
			fmt.Fprintf(text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", f.name, f.help, strings.ToLower(f.kind.ToDTO().String()))
			last = f
		}
		put := func(parts ...string) {
			for _, part := range parts {
				text.WriteString(part)
			}
		}
		switch { // The labels are in order, as a registry has them.
		case label == "":
			put(f.name, "{", container.labels, "} ")
		case f.labels[3] < "container":
			put(f.name, "{", f.labels[3], `="`, label, `",`, container.labels, "} ")
		default:
			put(f.name, "{", container.labels, ",", f.labels[3], `="`, label, `"} `)
		}
		text.Write(append(strconv.AppendFloat(text.AvailableBuffer(), value, 'g', -1, 64), '\n'))
		if text.Len() >= chunk {
			_, err = text.WriteTo(w)
		}
	})
	if err == nil {
		_, err = text.WriteTo(w)
	}
	return err
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// textLabels returns "" for a name that is not UTF-8, which then costs its own series and not the whole scrape.
func textLabels(c Container) string {
	escape := labelEscapes.Replace
	labels := `container="` + escape(c.Name) + `",namespace="` + escape(c.Namespace) + `",pod="` + escape(c.Pod) + `"`
	if !utf8.ValidString(labels) {
		return ""
	}
	return labels
}
