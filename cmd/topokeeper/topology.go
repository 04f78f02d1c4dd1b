package main

import (
	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/topology"
)

func topologyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topology",
		Short: "Draw a node's zones and who holds what, or list many nodes",
		Long: `Draw a node's zones and who holds what, or list many nodes.

One node is drawn: each core is a group of marks, one for each of its threads.
Several get a row each, with the largest pod that still fits in one zone.`,
		Example: "  topokeeper topology --node worker-3\n  topokeeper topology -l pool=gpu",
		Args:    cobra.NoArgs,
	}
	source, format := nodeFlags(cmd), outputFlag(cmd).Format
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return topology.Run(cmd, source, format) }
	return cmd
}
