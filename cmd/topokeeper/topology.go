package main

import (
	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/topology"
)

func topologyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topology",
		Short: "Draw a node's zones and who holds what, or list many nodes",
		Long: `Draw a node's zones and who holds what, or list many nodes.

One node is drawn: each core is a group of marks, one for each of its threads.
Several get a row each, with the largest pod that still fits in one zone.
With --time, it shows who held what then, from the agents' decision logs.`,
		Example: "  topokeeper topology --node worker-3\n  topokeeper topology -l pool=gpu\n  topokeeper topology --node worker-3 --time 6h",
		Args:    cobra.NoArgs,
	}
	source, format := nodeFlags(cmd), output.Flag(cmd)
	at := cmd.Flags().String("time", "", "show the nodes as they were then: a time such as 03:00 or 2026-03-01T03:00:00Z, or an age such as 90m")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return topology.Run(cmd, source, format, *at) }
	return cmd
}
