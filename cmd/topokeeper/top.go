package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/top"
)

func topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Watch where containers run and keep their memory, worst locality first",
		Long: `Watch where containers run and keep their memory, worst locality first.

LOCAL estimates the share of a container's memory that is in the zone where it
runs. Each zone has a bar for its share of recent CPU time, and one for its share
of memory. A dash is a figure that cannot be measured.

On a terminal the view is redrawn until q is pressed. Otherwise it is printed once.`,
		Example: "  topokeeper top --node worker-3\n  topokeeper top -n telco -o json",
		Args:    cobra.NoArgs,
	}
	agents, format := nodes.AgentFlags(cmd), output.Flag(cmd)
	namespace := agents.NamespaceFilter(cmd, "show only this namespace's containers")
	interval := cmd.Flags().Duration("interval", 2*time.Second, "time between redraws")
	once := cmd.Flags().Bool("once", false, "print once, even on a terminal")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return top.Run(cmd, agents, format, top.Options{Namespace: namespace(), Interval: *interval, Once: *once})
	}
	return cmd
}
