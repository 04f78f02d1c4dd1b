package main

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/cleanup"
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
	kubeconfig, out := kubeconfigFlags(cmd), outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := kubeconfig.rest()
		if err != nil {
			return err
		}
		outcomes, err := cleanup.Run(cmd.Context(), config, options)
		if err != nil && len(outcomes) == 0 {
			return err
		}
		err = errors.Join(err, out.print(cmd.OutOrStdout(), outcomes, func() error {
			if len(outcomes) == 0 {
				cmd.PrintErrln("No object is topokeeper's.")
				return nil
			}
			rows := [][]string{{"NODE", "RESULT", "REASON"}}
			for _, o := range outcomes {
				rows = append(rows, []string{o.Node, o.Result, o.Reason})
			}
			return printTable(cmd.OutOrStdout(), rows)
		}))
		some := func(result string) bool {
			return slices.ContainsFunc(outcomes, func(o cleanup.Outcome) bool { return o.Result == result })
		}
		if some(cleanup.Deleted) {
			cmd.PrintErrln("Restart the NUMA-aware scheduler: its cache keeps deleted objects.")
		}
		if err == nil && some(cleanup.Left) {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}
