package check

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/manifest"
)

type report struct {
	objects  int
	findings []manifest.Finding
	problems []manifest.Problem
}

func (r report) count(action policies.Action) (n int) {
	for _, f := range r.findings {
		if f.Action == action {
			n++
		}
	}
	return n
}

func (r report) print(w io.Writer, format *output.Format) error {
	if len(r.findings) > 0 {
		rows := [][]string{{"FILE", "OBJECT", "ACTION", "RULE", "MESSAGE"}}
		for _, f := range r.findings {
			rows = append(rows, []string{fmt.Sprintf("%s:%d", f.File, f.Line), objectOfFinding(f), string(f.Action), f.Rule, f.Message})
		}
		if err := format.Table(w, rows); err != nil {
			return err
		}
	}
	summary := fmt.Sprintf("Objects: %d. Denials: %d. Warnings: %d.", r.objects, r.count(policies.Deny), r.count(policies.Warn))
	if len(r.problems) > 0 {
		summary += fmt.Sprintf(" Not checked: %d.", len(r.problems))
	}
	_, err := fmt.Fprintln(w, summary)
	return err
}

func objectOfFinding(f manifest.Finding) string {
	return strings.Join(slices.DeleteFunc([]string{f.Kind, f.Namespace, f.Name}, func(s string) bool { return s == "" }), "/")
}

// verdict puts problems first: after one, the denials that were found need not be all.
func (r report) verdict(failOn policies.Action) error {
	var problems []error
	for _, problem := range r.problems {
		problems = append(problems, errors.New(text.Printable(problem.Error())))
	}
	if len(problems) == 0 && r.count(policies.Deny)+r.count(failOn) > 0 {
		return output.ExitStatus(1)
	}
	return errors.Join(problems...)
}
