package main

import (
	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/drift"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show how each live NodeResourceTopology differs from the agent's, and why",
		Long: `Show how each live NodeResourceTopology differs from the agent's, and why. Use it while
the agents run with --no-publish beside another exporter.

The exit status is 0 with no differences, 1 with some, and 2 if a node could not be compared.`,
		Args: cobra.NoArgs,
	}
	agents, format := nodes.AgentFlags(cmd), output.Flag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return drift.Run(cmd, agents, format) }
	return cmd
}
