package main

import (
	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/doctor"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that NUMA scheduling will work, and say how to mend what will not",
		Long: `Check that NUMA scheduling will work, and say how to mend what will not.

It changes nothing. Before topokeeper is installed it checks what the API server
can tell, and with --local on a node, the rest.

Exit status: 0 if there is no problem, 1 if there is one, 2 if nothing could be checked.`,
		Example: "  topokeeper doctor\n  sudo topokeeper doctor --local",
		Args:    cobra.NoArgs,
	}
	source, format := nodeFlags(cmd), output.Flag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return doctor.Run(cmd, source, format) }
	return cmd
}
