// Package pods lists containers with what they hold and whether it is aligned.
package pods

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/placement"
	"github.com/topokeeper/topokeeper/nrt"
)

// Verdicts are the values of [Filter.Verdict].
var Verdicts = []string{placement.Aligned, placement.Misaligned, placement.Shared, placement.Unknown, placement.Denied}

// Filter chooses containers. An empty field matches all.
type Filter struct{ Namespace, Verdict string }

// Run prints the containers of the nodes that answer, and returns an error for the others.
func Run(cmd *cobra.Command, source *nodes.Source, format *output.Format, filter Filter) error {
	if filter.Verdict != "" && !slices.Contains(Verdicts, filter.Verdict) {
		return fmt.Errorf("no verdict is %q; use one of %s", filter.Verdict, strings.Join(Verdicts, ", "))
	}
	answers, err := source.Statuses(cmd.Context())
	if err != nil {
		return err
	}
	statuses, failures := nodes.Answered(answers)
	if len(statuses) == 0 {
		return failures
	}
	source.WarnIfStale(statuses)
	containers := []placement.Container{}
	done := output.Progress("Judging containers")
	for _, status := range statuses {
		containers = append(containers, slices.DeleteFunc(placement.Of(status), func(c placement.Container) bool {
			return filter.Namespace != "" && c.Namespace != filter.Namespace || filter.Verdict != "" && c.Verdict != filter.Verdict
		})...)
	}
	done()
	return errors.Join(failures, format.Print(cmd.OutOrStdout(), containers, func() error {
		if len(containers) == 0 {
			cmd.PrintErrln("No containers found.")
			return nil
		}
		return format.Table(cmd.OutOrStdout(), rows(containers, len(answers) > 1, format.Wide))
	}))
}

func rows(containers []placement.Container, manyNodes, wide bool) [][]string {
	rows := [][]string{{"NODE", "POD", "CONTAINER", "CPUS", "MEMORY", "DEVICES", "RULES", "VERDICT"}}
	for _, c := range containers {
		var cpus, memory, devices []string
		for _, zone := range slices.SortedFunc(maps.Keys(c.CPUs), placement.CompareZones) {
			cpus = append(cpus, zone+":"+c.CPUs[zone])
		}
		if cpus == nil && c.Cgroup != nil {
			cpus = []string{"(" + c.Cgroup.CPUs + ")"}
		}
		for _, block := range c.Memory {
			size := nrt.Readable(nrt.Quantity(block.Resource, block.Bytes))
			if block.Resource != "memory" {
				size = block.Resource + "=" + size
			}
			memory = append(memory, strings.Join(block.Zones, "+")+":"+size)
		}
		counts := map[string]int{}
		for _, d := range c.Devices {
			counts[cmp.Or(strings.Join(d.Zones, "+"), "?")+":"+d.Kind]++
		}
		for _, kind := range slices.Sorted(maps.Keys(counts)) {
			devices = append(devices, fmt.Sprint(kind, "=", counts[kind]))
		}
		verdict := c.Verdict
		if c.Verdict == placement.Denied {
			verdict += " by " + strings.Join(c.Rules, ", ")
		} else if c.How != nil {
			verdict += ": " + strings.Join(c.How, "; ")
		}
		cell := func(parts []string) string { return cmp.Or(strings.Join(parts, " "), "-") }
		rows = append(rows, []string{c.Node, cmp.Or(strings.Trim(c.Namespace+"/"+c.Pod, "/"), "-"), c.Name, cell(cpus), cell(memory), cell(devices), cell(c.Rules), verdict})
	}
	for i := range rows {
		if !wide {
			rows[i] = slices.Delete(rows[i], 6, 7) // The rules.
		}
		if !wide && !manyNodes {
			rows[i] = rows[i][1:]
		}
	}
	return rows
}
