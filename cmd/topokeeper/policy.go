package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/policy"
)

func policyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "List, test and try rules, and see where they run",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(policyListCommand(), policyTestCommand(), policyEvalCommand(), policyStatusCommand(), policySchemaCommand())
	return cmd
}

func policyListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Show the rules, and their action at each point",
		Long:  "Show the rules, and their action at each point. It loads them as the agent does, so it also checks a config or a folder of rules.",
		Args:  cobra.NoArgs,
	}
	loader, format := policy.Flags(cmd), output.Flag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return policy.List(cmd, loader, format) }
	return cmd
}

func policyTestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test [DIR]",
		Short: "Run the rules' Rego tests, under the agent's restrictions",
		Long: `Run the Rego tests in DIR or --policy-dir, or with neither, those of the built-in rules.

Exit status 0: all passed. 1: a test failed, or coverage is below --threshold. 2: the tests could not be run.`,
		Args: cobra.MaximumNArgs(1),
	}
	t, flags := &policy.Test{Loader: policy.Flags(cmd), Format: output.Flag(cmd)}, cmd.Flags()
	flags.StringVarP(&t.Filter, "run", "r", "", "run only the tests whose names match this regular expression")
	flags.BoolVarP(&t.Coverage, "coverage", "c", false, "show each file's coverage, and the lines that were missed")
	flags.Float64Var(&t.Threshold, "threshold", 0, "fail if coverage is below this percentage")
	flags.BoolVarP(&t.Verbose, "verbose", "v", false, "also show the tests that pass")
	cmd.RunE = t.Run
	return cmd
}

func policyEvalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval [POD[/CONTAINER]]",
		Short: "Judge running containers, or one input, with rules that are not deployed",
		Long: `Judge running containers, or one input, with rules that are not deployed. The rules run on your machine,
and nothing in the cluster changes. A running container is judged as if it were created again.

Exit status 0: nothing is denied. 1: something is. 2: something could not be judged.`,
		Example: `  topokeeper policy eval --policy-dir ./policy --running
  topokeeper policy eval --show-input -n ml trainer-0/main > input.json
  topokeeper policy eval --policy-dir ./policy --input input.json`,
		Args: cobra.MaximumNArgs(1),
	}
	e, flags := &policy.Eval{Loader: policy.Flags(cmd), Format: output.Flag(cmd), Source: nodeFlags(cmd)}, cmd.Flags()
	e.Namespace = e.Source.NamespaceFilter(cmd, "only this namespace (default: all)")
	flags.BoolVar(&e.Running, "running", false, "judge the containers that run now")
	flags.StringVar(&e.InputFile, "input", "", "judge the input or the logged decision in this JSON or YAML file; - is standard input")
	flags.BoolVar(&e.ShowInput, "show-input", false, "print the running containers' inputs, and judge nothing")
	flags.StringSliceVar(&e.Rules, "rule", nil, "only these rules (default: yours, or if you give none, the built-in ones)")
	cmd.RunE = e.Run
	return cmd
}

func policyStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which revision of the rules each agent and replica runs",
		Long: `Show which revision of the rules each agent and replica runs, which refused a set and why, and which rules are suspended.

Exit status 0: all run the same revision. 1: they do not, or one refused a set. 2: one did not answer.`,
		Args: cobra.NoArgs,
	}
	s, flags := &policy.Status{Agents: nodes.AgentFlags(cmd), Format: output.Flag(cmd)}, cmd.Flags()
	flags.BoolVar(&s.Wait, "wait", false, "wait until all run the same revision")
	flags.StringVar(&s.From, "from", "", "the `revision` that is being replaced, which does not count as the same")
	flags.DurationVar(&s.Timeout, "timeout", 5*time.Minute, "longest time to wait")
	cmd.RunE = s.Run
	return cmd
}

func policySchemaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON schema of a rule's input",
		Args:  cobra.NoArgs,
	}
	exclude := cmd.Flags().Bool("exclude", false, "print that of the package topokeeper.exclude")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return policy.Schema(cmd.OutOrStdout(), *exclude) }
	return cmd
}
