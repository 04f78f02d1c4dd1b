package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/placement"
	"github.com/topokeeper/topokeeper/nrt"
)

func podsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pods",
		Short: "List each container's CPUs, memory and devices by zone, and whether they are aligned",
		Long: `List each container's CPUs, memory and devices by zone, and whether they are aligned.

The verdict compares what the kubelet handed out with the container's live cgroup:
aligned, misaligned, shared (it has no exclusive CPUs) or unknown.`,
		Example: "  topokeeper pods --node worker-3\n  topokeeper pods -n telco --verdict misaligned",
		Args:    cobra.NoArgs,
	}
	source, out := nodeSourceFlags(cmd), outputFlag(cmd)
	namespace := source.namespaceFlag("show only this namespace's containers")
	verdicts := []string{placement.Aligned, placement.Misaligned, placement.Shared, placement.Unknown}
	verdict := cmd.Flags().String("verdict", "", "show only containers that are "+strings.Join(verdicts, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("verdict", cobra.FixedCompletions(verdicts, cobra.ShellCompDirectiveNoFileComp)))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *verdict != "" && !slices.Contains(verdicts, *verdict) {
			return fmt.Errorf("no verdict is %q; use one of %s", *verdict, strings.Join(verdicts, ", "))
		}
		answers, err := source.statuses(cmd.Context())
		if err != nil {
			return err
		}
		statuses, failures := answered(answers)
		if len(statuses) == 0 {
			return failures
		}
		source.warnIfStale(statuses)
		containers := []placement.Container{}
		for _, status := range statuses {
			containers = append(containers, placement.Of(status)...)
		}
		containers = slices.DeleteFunc(containers, func(c placement.Container) bool {
			return *namespace != "" && c.Namespace != *namespace || *verdict != "" && c.Verdict != *verdict
		})
		return errors.Join(failures, out.print(cmd.OutOrStdout(), containers, func() error {
			if len(containers) == 0 {
				cmd.PrintErrln("No containers found.")
				return nil
			}
			return printTable(cmd.OutOrStdout(), placementRows(containers, len(answers) > 1))
		}))
	}
	return cmd
}

func placementRows(containers []placement.Container, withNode bool) [][]string {
	rows := [][]string{{"NODE", "POD", "CONTAINER", "CPUS", "MEMORY", "DEVICES", "VERDICT"}}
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
		if c.How != nil {
			verdict += ": " + strings.Join(c.How, "; ")
		}
		cell := func(parts []string) string { return cmp.Or(strings.Join(parts, " "), "-") }
		rows = append(rows, []string{c.Node, cmp.Or(strings.Trim(c.Namespace+"/"+c.Pod, "/"), "-"), c.Name, cell(cpus), cell(memory), cell(devices), verdict})
	}
	for i := range rows {
		if !withNode {
			rows[i] = rows[i][1:]
		}
	}
	return rows
}
