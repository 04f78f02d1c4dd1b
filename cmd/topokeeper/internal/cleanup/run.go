package cleanup

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

// Run deletes the objects, and prints what became of each.
func Run(cmd *cobra.Command, cluster *nodes.Kubeconfig, format *output.Format, options Options) error {
	config, err := cluster.Config()
	if err != nil {
		return err
	}
	done := output.Progress("Cleaning up")
	outcomes, err := deleteObjects(cmd.Context(), config, options)
	done()
	if err != nil && len(outcomes) == 0 {
		return err
	}
	err = errors.Join(err, format.Print(cmd.OutOrStdout(), outcomes, func() error {
		if len(outcomes) == 0 {
			cmd.PrintErrln("No object is topokeeper's.")
			return nil
		}
		rows := [][]string{{"NODE", "RESULT", "REASON"}}
		for _, o := range outcomes {
			rows = append(rows, []string{o.Node, o.Result, o.Reason})
		}
		return format.Table(cmd.OutOrStdout(), rows)
	}))
	some := func(result string) bool {
		return slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Result == result })
	}
	if some(Deleted) {
		cmd.PrintErrln("Restart the NUMA-aware scheduler: its cache keeps deleted objects.")
	}
	if err == nil && some(Left) {
		return output.ExitStatus(1)
	}
	return err
}
