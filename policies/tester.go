package policies

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/cover"
	"github.com/open-policy-agent/opa/v1/tester"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/topokeeper/topokeeper/policies/internal/ruleset"
)

// TestReport is the outcome of a set's Rego tests.
type TestReport struct {
	Tests []TestResult   `json:"tests"`
	Files []FileCoverage `json:"files"`
	// Coverage is the percentage of the lines of Files that the tests reached.
	Coverage float64 `json:"coverage"`
}

// TestResult is the outcome of one Rego test.
type TestResult struct {
	Name string `json:"name"`
	File string `json:"file"`
	// Line is that of the expression that failed, or else of the test.
	Line int `json:"line"`
	// Outcome is pass, fail, error or skip.
	Outcome string `json:"outcome"`
	// Detail is the error, or the expression that failed.
	Detail string `json:"detail,omitempty"`
	// Output is what the test printed.
	Output string `json:"output,omitempty"`
}

// FileCoverage says how much of a file of rules its tests reached.
type FileCoverage struct {
	File     string  `json:"file"`
	Coverage float64 `json:"coverage"`
	// Missed lists the lines that no test reached.
	Missed []int `json:"missed,omitempty"`
}

// Test runs the tests in the policy directory, or with none those of the built-in rules,
// under the restrictions of the engine. If filter is set, only tests whose names match it run.
func (e *Engine) Test(ctx context.Context, filter string) (*TestReport, error) {
	if _, err := regexp.Compile(filter); err != nil {
		return nil, fmt.Errorf("bad filter: %w", err)
	}
	set := e.set()
	texts, subject, err := set.TestModules()
	if err != nil {
		return nil, err
	}
	tracer := cover.New()
	results, modules, err := set.RunTests(ctx, texts, tester.NewRunner().Filter(filter).SetCoverageQueryTracer(tracer))
	if err != nil {
		return nil, err
	}
	// A runner cannot both measure coverage and keep the traces that show where a test failed.
	if slices.ContainsFunc(results, func(r *tester.Result) bool { return r.Fail }) {
		if results, _, err = set.RunTests(ctx, texts, tester.NewRunner().Filter(filter).EnableTracing(true)); err != nil {
			return nil, err
		}
	}
	report := &TestReport{}
	for _, result := range results {
		if subject(result.Location.File) {
			report.Tests = append(report.Tests, describeTest(result))
		}
	}
	slices.SortFunc(report.Tests, func(a, b TestResult) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Name, b.Name))
	})
	maps.DeleteFunc(modules, func(name string, m *ast.Module) bool {
		return !subject(name) || ruleset.IsTest(name) || len(m.Rules) == 0
	})
	report.addCoverage(tracer.Report(modules), modules)
	return report, nil
}

func describeTest(r *tester.Result) TestResult {
	result := TestResult{
		Name:    strings.TrimPrefix(r.Package, "data.") + "." + r.Name,
		File:    r.Location.File,
		Line:    r.Location.Row,
		Outcome: "pass",
		Output:  string(r.Output),
	}
	switch {
	case r.Skip:
		result.Outcome = "skip"
	case r.Error != nil:
		result.Outcome, result.Detail = "error", r.Error.Error()
	case r.Fail:
		result.Outcome = "fail"
		last := r.Location.Row + strings.Count(string(r.Location.Text), "\n")
		for _, event := range slices.Backward(r.Trace) {
			if at := event.Location; event.Op == topdown.FailOp && at != nil && at.File == result.File && r.Location.Row <= at.Row && at.Row <= last {
				result.Line, result.Detail = at.Row, strings.Join(strings.Fields(string(at.Text)), " ")
				break
			}
		}
	}
	return result
}

func (t *TestReport) addCoverage(report cover.Report, modules map[string]*ast.Module) {
	var reached, lines int
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		file := report.Files[name]
		if file == nil {
			continue
		}
		coverage := FileCoverage{File: name, Coverage: file.Coverage}
		for _, r := range file.NotCovered {
			for line := r.Start.Row; line <= r.End.Row; line++ {
				coverage.Missed = append(coverage.Missed, line)
			}
		}
		slices.Sort(coverage.Missed)
		coverage.Missed = slices.Compact(coverage.Missed)
		t.Files = append(t.Files, coverage)
		reached, lines = reached+file.CoveredLines, lines+file.CoveredLines+file.NotCoveredLines
	}
	t.Coverage = 100 * float64(reached) / float64(max(lines, 1))
}
