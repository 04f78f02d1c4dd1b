package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/pods"
)

func podsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pods",
		Short: "List each container's CPUs, memory and devices by zone, and whether they are aligned",
		Long: `List each container's CPUs, memory and devices by zone, and whether they are aligned.

A container is misaligned if a built-in rule finds fault with where it runs. Otherwise it is
aligned, shared (it has no exclusive CPUs), denied (a rule keeps it from starting) or unknown.
With -o wide, each row also has its node and the rules.`,
		Example: "  topokeeper pods --node worker-3\n  topokeeper pods -n telco --verdict misaligned",
		Args:    cobra.NoArgs,
	}
	source, format := nodeFlags(cmd), output.Flag(cmd)
	namespace := source.NamespaceFilter(cmd, "show only this namespace's containers")
	verdict := cmd.Flags().String("verdict", "", "show only containers that are "+strings.Join(pods.Verdicts, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("verdict", cobra.FixedCompletions(pods.Verdicts, cobra.ShellCompDirectiveNoFileComp)))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return pods.Run(cmd, source, format, pods.Filter{Namespace: namespace(), Verdict: *verdict})
	}
	return cmd
}
