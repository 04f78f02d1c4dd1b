package top

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies/input"
)

// widestBar is a bar's width when there is room.
const widestBar = 5

// rows has a row for each container, with bars of the given width.
func (v view) rows(width int) [][]string {
	type row struct {
		node *nodeReport
		query.ContainerUsage
	}
	var all []row
	for i, node := range v.nodes {
		for _, c := range node.Containers {
			all = append(all, row{&v.nodes[i], c})
		}
	}
	slices.SortStableFunc(all, func(a, b row) int { return worstLocalityFirst(a.ContainerUsage, b.ContainerUsage) })

	rows := [][]string{{"NODE", "CONTAINER", "LOCAL", "CORES", "CPU BY ZONE", "MEMORY", "MEMORY BY ZONE", "MOVES"}}
	for _, c := range all {
		var l input.Locality
		if c.Locality != nil {
			l = *c.Locality
		}
		local, cores, memory, moves := "-", "-", "-", "-"
		if l.Estimate != nil {
			local = fmt.Sprintf("%.0f%%", 100**l.Estimate)
		}
		if c.Cores != nil {
			cores = fmt.Sprintf("%.2f", *c.Cores)
		}
		if c.MemoryBytes != nil {
			memory = mebibytes(l.MemoryBytes)
		}
		if c.Migrations != nil {
			moves = strconv.FormatUint(*c.Migrations, 10)
		}
		name := strings.TrimLeft(c.Namespace+"/"+c.Pod+"/"+c.Name, "/")
		rows = append(rows, []string{c.node.Node, name, local, cores, zoneBars(c.node.Zones, l.CPU, width), memory, zoneBars(c.node.Zones, l.Memory, width), moves})
	}
	if len(v.nodes)+len(v.failures) == 1 && !v.wide {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	return rows
}

// zoneBars draws each zone's share, to an eighth of a cell.
func zoneBars(zones []query.ZoneUsage, shares map[string]float64, width int) string {
	if shares == nil {
		return "-"
	}
	eighths := []rune("·▏▎▍▌▋▊▉█")
	bars := make([]string, len(zones))
	for i, zone := range zones {
		filled := int(math.Round(shares[zone.Name] * float64(8*width)))
		for cell := range width {
			bars[i] += string(eighths[min(max(filled-8*cell, 0), 8)])
		}
	}
	return strings.Join(bars, " ")
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.0fMi", math.Ceil(float64(bytes)/(1<<20))) }

// notes says why figures are missing, and where hugepages are.
func (v view) notes() (notes []string) {
	for _, node := range v.nodes {
		if !node.EBPF.OK {
			notes = append(notes, fmt.Sprintf("%s: eBPF: %s", node.Node, node.EBPF.Detail))
		}
		for _, zone := range node.Zones {
			for _, pages := range zone.Hugepages {
				if pages.Missing != nil && *pages.Missing > 0 {
					cause := "look for a user of hugepages outside Kubernetes"
					if len(pages.Unpinned) > 0 {
						cause = "it does not count those of " + output.Some(pages.Unpinned, 3) + ", as it charges only Guaranteed pods to a zone"
					}
					notes = append(notes, fmt.Sprintf("%s: %s has %s less of %s free than the kubelet believes; %s",
						node.Node, zone.Name, mebibytes(*pages.Missing), pages.Resource, cause))
				}
			}
		}
	}
	return notes
}

// screen returns the lines that fit a terminal. Bars narrow before anything is cut off.
func (v view) screen(width, height int) []string {
	var lines []string
	for bar := widestBar; bar > 0; bar-- {
		var table strings.Builder
		_ = output.Table(&table, v.rows(bar)) // A Builder takes everything.
		lines = strings.Split(strings.TrimSuffix(table.String(), "\n"), "\n")
		if utf8.RuneCountInString(lines[0]) <= width {
			break
		}
	}
	var footer []string
	for _, err := range v.failures {
		footer = append(footer, err.Error())
	}
	footer = append(footer, v.notes()...)
	footer = footer[:min(len(footer), height/4)]

	containers := len(lines) - 1
	lines = lines[:min(len(lines), max(1, height-len(footer)-1))]
	for _, note := range footer {
		lines = append(lines, text.Printable(note))
	}
	lines = append(lines, fmt.Sprintf("%d of %d containers, worst locality first; q quits", len(lines)-len(footer)-1, containers))
	for i, line := range lines {
		if runes := []rune(line); len(runes) > width {
			lines[i] = string(runes[:width])
		}
	}
	return lines[:min(len(lines), height)]
}
