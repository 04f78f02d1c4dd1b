package policy

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/input"
)

// List prints the rules, and their action at each point.
func List(cmd *cobra.Command, loader *Loader, format *output.Format) error {
	engine, err := loader.Load(cmd)
	if err != nil {
		return err
	}
	rules := engine.Rules()
	return format.Print(cmd.OutOrStdout(), rules, func() error {
		points := []input.Point{input.AtNode, input.AtAudit, input.AtWebhook, input.AtCLI}
		// No built-in rule runs at bind, so most sets need no column for it.
		if slices.ContainsFunc(rules, func(rule policies.Rule) bool { return rule.At[input.AtBind] != "" }) {
			points = slices.Insert(points, 2, input.AtBind)
		}
		header := []string{"RULE"}
		for _, point := range points {
			header = append(header, strings.ToUpper(string(point)))
		}
		rows := [][]string{append(header, "SOURCE", "TITLE")}
		for _, rule := range rules {
			row := []string{rule.ID}
			if rule.Scoped {
				row[0] += " (scoped)"
			}
			for _, point := range points {
				row = append(row, string(cmp.Or(rule.At[point], "-")))
			}
			rows = append(rows, append(row, rule.Source, cmp.Or(rule.Title, "-")))
		}
		return format.Table(cmd.OutOrStdout(), rows)
	})
}

// Schema prints the JSON schema of a rule's input, or of an exclude rule's.
func Schema(w io.Writer, exclude bool) error {
	var in any = input.Input{}
	if exclude {
		in = input.ExcludeInput{}
	}
	schema, err := policies.Schema(in)
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\n", schema)
	}
	return err
}
