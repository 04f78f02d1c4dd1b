package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies"
)

// listing prints a list that may never end: as JSON lines, YAML documents, or a table whose columns only ever widen.
type listing struct {
	w      io.Writer
	out    *output
	header []string

	count  int
	rows   [][]string
	widths []int
}

func (l *listing) add(value any, row func() []string) error {
	l.count++
	switch l.out.format {
	case "json":
		return json.NewEncoder(l.w).Encode(value)
	case "yaml":
		if _, err := io.WriteString(l.w, "---\n"); err != nil {
			return err
		}
		return l.out.print(l.w, value, nil)
	}
	if l.count == 1 {
		l.rows, l.widths = [][]string{l.header}, make([]int, len(l.header))
	}
	if l.rows = append(l.rows, row()); len(l.rows) >= policies.MaxPage {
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

func eventRow(event policies.Event) []string {
	var result policies.Result
	var detail string
	if event.Path == policies.PathRules && json.Unmarshal(event.Result, &result) == nil {
		detail = summarize(result)
	} else {
		detail = string(event.Result)
	}
	return append(eventColumns(event), string(result.Action), event.DecisionID, clipDetail(detail))
}

// eventColumns returns when and where an event was decided, and about what.
func eventColumns(event policies.Event) []string {
	var input struct {
		Container struct{ Name string }
		Object    struct{ Kind string }
	}
	_ = json.Unmarshal(event.Input, &input) // An input of another shape has neither.
	parts := []string{event.Labels[policies.LabelNamespace], input.Object.Kind, event.Labels[policies.LabelName], input.Container.Name}
	subject := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "/")
	return []string{event.Timestamp.UTC().Format(time.RFC3339), event.Labels[policies.LabelNode], event.Labels[policies.LabelAt], subject}
}

// summarize gives the finding that decided a result, and counts the rest.
func summarize(result policies.Result) string {
	var deciding, others []string
	for _, finding := range result.Findings {
		if line := fmt.Sprintf("[%s] %s", finding.Rule, finding.Message); finding.Action == result.Action {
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
