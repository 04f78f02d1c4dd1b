package decisions

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/policy"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
	"github.com/topokeeper/topokeeper/policies/input"
)

// listing prints a list that may never end: as JSON lines, YAML documents, or a table whose columns only ever widen.
type listing struct {
	w      io.Writer
	out    *output.Format
	header []string

	count  int
	rows   [][]string
	widths []int
}

func (l *listing) add(value any, row func() []string) error {
	l.count++
	switch l.out.Name {
	case "json":
		return output.JSON(l.w, value, "")
	case "yaml":
		if _, err := io.WriteString(l.w, "---\n"); err != nil {
			return err
		}
		return l.out.Print(l.w, value, nil)
	}
	if l.count == 1 {
		if l.widths = make([]int, len(l.header)); !l.out.NoHeaders {
			l.rows = [][]string{l.header}
		}
	}
	if l.rows = append(l.rows, row()); len(l.rows) >= decisionlog.MaxPage {
		return l.flush()
	}
	return nil
}

func (l *listing) flush() error {
	for _, row := range l.rows {
		for i, cell := range row {
			row[i] = text.Printable(cmp.Or(cell, "-"))
			l.widths[i] = max(l.widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	var table strings.Builder
	for _, row := range l.rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			fmt.Fprintf(&table, "%-*s  ", l.widths[i], cell)
		}
		table.WriteString(row[last] + "\n")
	}
	l.rows = nil
	if table.Len() == 0 {
		return nil
	}
	_, err := io.WriteString(l.w, table.String())
	return err
}

func eventRow(event decisionlog.Event) []string {
	var result input.Result
	var detail string
	if (event.Path == decisionlog.PathRules || event.Path == decisionlog.PathEvicted) && json.Unmarshal(event.Result, &result) == nil {
		detail = summarize(result)
	} else {
		detail = string(event.Result)
	}
	if event.Labels[decisionlog.LabelAt] == string(input.AtBind) {
		// The column NODE names the guard's replica.
		var in struct{ Node struct{ Name string } }
		if json.Unmarshal(event.Input, &in) == nil && in.Node.Name != "" {
			detail = "to " + in.Node.Name + ": " + detail
		}
	}
	return append(eventColumns(event), string(result.Action), event.DecisionID, clipDetail(detail))
}

// eventColumns returns when and where an event was decided, and about what.
func eventColumns(event decisionlog.Event) []string {
	var in struct {
		Container struct{ Name string }
		Object    struct{ Kind string }
	}
	_ = json.Unmarshal(event.Input, &in) // An input of another shape has neither.
	parts := []string{event.Labels[decisionlog.LabelNamespace], in.Object.Kind, event.Labels[decisionlog.LabelName], in.Container.Name}
	subject := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "/")
	return []string{event.Timestamp.UTC().Format(time.RFC3339), event.Labels[decisionlog.LabelNode], event.Labels[decisionlog.LabelAt], subject}
}

// summarize gives the finding that decided a result, and counts the rest.
func summarize(result input.Result) string {
	var deciding, others []string
	for _, finding := range result.Findings {
		if line := fmt.Sprintf("[%s] %s", finding.Rule, policy.Message(finding)); finding.Action == result.Action {
			deciding = append(deciding, line)
		} else {
			others = append(others, line)
		}
	}
	for _, void := range result.Void {
		others = append(others, fmt.Sprintf("[%s] void: %s", void.Rule, void.Reason))
	}
	for _, finding := range result.Cleared {
		others = append(others, fmt.Sprintf("[%s] cleared: %s", finding.Rule, finding.Message))
	}
	return firstOf(append(deciding, others...))
}

func firstOf(lines []string) string {
	switch len(lines) {
	case 0:
		return ""
	case 1:
		return lines[0]
	}
	return fmt.Sprintf("(1 of %d) %s", len(lines), lines[0])
}

func clipDetail(detail string) string {
	const width = 300
	if runes := []rune(detail); len(runes) > width {
		return string(runes[:width]) + "..."
	}
	return detail
}
