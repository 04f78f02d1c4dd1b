package policy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/utils/cpuset"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies"
)

// Test holds the flags of `policy test`.
type Test struct {
	Loader            *Loader
	Format            *output.Format
	Filter            string
	Coverage, Verbose bool
	Threshold         float64
}

// Run runs the Rego tests.
func (t *Test) Run(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		if t.Loader.Options.PolicyDir != "" {
			return errors.New("give the folder once, as DIR or as --policy-dir")
		}
		t.Loader.Options.PolicyDir = args[0]
	}
	engine, err := t.Loader.Load(cmd)
	if err != nil {
		return err
	}
	report, err := engine.Test(cmd.Context(), t.Filter)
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
	err = t.Format.Print(w, report, func() error {
		printRegoTests(w, report.Tests, t.Verbose)
		if t.Coverage {
			if err := printCoverage(w, report.Files); err != nil {
				return err
			}
		}
		_, err := fmt.Fprintf(w, "%d passed, %d failed, %d skipped; coverage %.1f%%\n", outcomes["pass"], failures, outcomes["skip"], report.Coverage)
		return err
	})
	if report.Coverage < t.Threshold {
		cmd.PrintErrf("coverage is below the threshold of %g%%; --coverage shows the lines to test\n", t.Threshold)
		failures++
	}
	if err == nil && failures > 0 {
		return output.ExitStatus(1)
	}
	return err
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
	return output.Table(w, rows)
}
