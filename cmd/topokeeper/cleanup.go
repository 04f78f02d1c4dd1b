package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/cleanup"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

func cleanupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Delete the NodeResourceTopology objects that topokeeper published",
		Long: `Delete the NodeResourceTopology objects that topokeeper published. It keeps those of
nodes whose agent is still installed, and those that another exporter has taken over.

The exit status is 1 if an object that should have gone is left.`,
		Args: cobra.NoArgs,
	}
	var options cleanup.Options
	cmd.Flags().StringSliceVar(&options.Nodes, "node", nil, "only these nodes' objects")
	cmd.Flags().DurationVar(&options.Wait, "wait", 2*time.Minute, "how long to wait for agents that are stopping")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "only say what would be deleted")
	cluster, format := nodes.ClientFlags(cmd), output.Flag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cleanup.Run(cmd, cluster, format, options) }
	return cmd
}
