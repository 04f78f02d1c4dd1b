//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// table gathers the figures.
type table struct {
	exporters []string
	lines     []line
}

type line struct {
	measure, floor string
	// figures has one for each exporter that was measured, the agent's first.
	figures []string
	// target is the agent's, if there is one.
	target string
	met    bool
}

func (t *table) add(lines ...line) { t.lines = append(t.lines, lines...) }

func (t *table) print(w io.Writer, cgroups *cgroups) error {
	load, _ := os.ReadFile("/proc/loadavg")
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "Linux %s, %d CPUs, load %.14s, %s\n", strings.TrimSpace(string(release)), runtime.NumCPU(), load, runtime.Version())
	if cgroups.memory != "" {
		fmt.Fprintln(out, "The containers' memory cgroups were real, of version 1. Their cpusets were plain files.")
	} else {
		fmt.Fprintln(out, "The containers' memory and cpusets were plain files. Real ones need root and cgroup v1's memory controller.")
	}
	if cgroups.real == "" {
		fmt.Fprintln(out, "The agent ran without eBPF, which needs root and cgroup v2.")
	}
	fmt.Fprintf(out, "\nMEASURE\tFLOOR\t%s\tTARGET\n", strings.ToUpper(strings.Join(t.exporters, "\t")))
	for _, l := range t.lines {
		cells := slices.Repeat([]string{"-"}, len(t.exporters))
		copy(cells, l.figures)
		if l.target != "" {
			l.target += map[bool]string{true: ": met", false: ": MISSED"}[l.met]
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\n", l.measure, cmp.Or(l.floor, "-"), strings.Join(cells, "\t"), l.target)
	}
	return out.Flush()
}

// quantile returns the least value that the share q of values does not exceed.
func quantile[T cmp.Ordered](values []T, q float64) T {
	sorted := slices.Sorted(slices.Values(values))
	rank := int(q*float64(len(sorted)) + 0.999999)
	return sorted[max(rank, 1)-1]
}

func median[T cmp.Ordered](values []T) T { return quantile(values, 0.5) }

func each[T, U any](values []T, f func(T) U) []U {
	mapped := make([]U, len(values))
	for i, value := range values {
		mapped[i] = f(value)
	}
	return mapped
}

func ms(d time.Duration) string {
	if d >= 100*time.Millisecond {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
}

const mebibyte = 1 << 20

func mib(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/mebibyte) }

func count(n int) string { return fmt.Sprint(n) }
