package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/utils/cpuset"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies"
)

func init() { commands = append(commands, policyCommand) }

// policyFlags adds the flags that choose a set of rules.
func policyFlags(cmd *cobra.Command) *policies.Options {
	options := &policies.Options{}
	cmd.Flags().StringVar(&options.ConfigFile, "config", "", "file with exclude-lists and the rules' actions")
	cmd.Flags().StringVar(&options.PolicyDir, "policy-dir", "", "folder of Rego rules and their data")
	cmd.Flags().StringVar(&options.OPAConfig, "opa-config", "", "OPA configuration file, for bundles, status and decision logs")
	return options
}

func policyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "List and test rules",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(policyListCommand(), policyTestCommand(), policySchemaCommand())
	return cmd
}

func policyListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Show the rules, and their action at each point",
		Long:  "Show the rules, and their action at each point. It loads them as the agent does, so it also checks a config or a folder of rules.",
		Args:  cobra.NoArgs,
	}
	options, out := policyFlags(cmd), outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		engine, err := policies.Load(cmd.Context(), *options)
		if err != nil {
			return err
		}
		rules := engine.Rules()
		return out.print(cmd.OutOrStdout(), rules, func() error {
			rows := [][]string{{"RULE", "NODE", "AUDIT", "WEBHOOK", "CLI", "SOURCE", "TITLE"}}
			for _, rule := range rules {
				row := []string{rule.ID}
				for _, point := range []policies.Point{policies.AtNode, policies.AtAudit, policies.AtWebhook, policies.AtCLI} {
					row = append(row, string(cmp.Or(rule.At[point], "-")))
				}
				rows = append(rows, append(row, rule.Source, cmp.Or(rule.Title, "-")))
			}
			return printTable(cmd.OutOrStdout(), rows)
		})
	}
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
	options, out := policyFlags(cmd), outputFlag(cmd)
	filter := cmd.Flags().StringP("run", "r", "", "run only the tests whose names match this regular expression")
	coverage := cmd.Flags().BoolP("coverage", "c", false, "show each file's coverage, and the lines that were missed")
	threshold := cmd.Flags().Float64("threshold", 0, "fail if coverage is below this percentage")
	verbose := cmd.Flags().BoolP("verbose", "v", false, "also show the tests that pass")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			if options.PolicyDir != "" {
				return errors.New("give the folder once, as DIR or as --policy-dir")
			}
			options.PolicyDir = args[0]
		}
		engine, err := policies.Load(cmd.Context(), *options)
		if err != nil {
			return err
		}
		report, err := engine.Test(cmd.Context(), *filter)
		if err != nil {
			return err
		}
		if len(report.Tests) == 0 {
			return errors.New("no tests to run; a test is a rule named test_<what>, in a file named <name>_test.rego, that --run matches")
		}
		outcomes := map[string]int{}
		for _, test := range report.Tests {
			outcomes[test.Outcome]++
		}
		w, failures := cmd.OutOrStdout(), outcomes["fail"]+outcomes["error"]
		err = out.print(w, report, func() error {
			printRegoTests(w, report.Tests, *verbose)
			if *coverage {
				if err := printCoverage(w, report.Files); err != nil {
					return err
				}
			}
			_, err := fmt.Fprintf(w, "%d passed, %d failed, %d skipped; coverage %.1f%%\n", outcomes["pass"], failures, outcomes["skip"], report.Coverage)
			return err
		})
		if report.Coverage < *threshold {
			cmd.PrintErrf("coverage is below the threshold of %g%%; --coverage shows the lines to test\n", *threshold)
			failures++
		}
		if err == nil && failures > 0 {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}

func printRegoTests(w io.Writer, tests []policies.TestResult, verbose bool) {
	for _, test := range tests {
		if test.Outcome == "pass" && !verbose {
			continue
		}
		fmt.Fprintln(w, strings.ToUpper(test.Outcome), text.Printable(fmt.Sprintf("%s:%d: %s", test.File, test.Line, test.Name)))
		for line := range strings.Lines(test.Output + test.Detail) {
			fmt.Fprintln(w, "   ", text.Printable(strings.TrimSuffix(line, "\n")))
		}
	}
}

func printCoverage(w io.Writer, files []policies.FileCoverage) error {
	rows := [][]string{{"FILE", "COVERAGE", "MISSED LINES"}}
	for _, file := range files {
		rows = append(rows, []string{file.File, fmt.Sprintf("%.1f%%", file.Coverage), cmp.Or(cpuset.New(file.Missed...).String(), "-")})
	}
	return printTable(w, rows)
}

func policySchemaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON schema of a rule's input",
		Args:  cobra.NoArgs,
	}
	exclude := cmd.Flags().Bool("exclude", false, "print that of the package topokeeper.exclude")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var input any = policies.Input{}
		if *exclude {
			input = policies.ExcludeInput{}
		}
		schema, err := policies.Schema(input)
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", schema)
		}
		return err
	}
	return cmd
}
