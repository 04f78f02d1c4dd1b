package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/internal/text"
)

// output is the -o flag.
type output struct {
	format  string
	allowed []string
}

// outputFlag adds -o to cmd, with any formats that it has besides table, json and yaml.
func outputFlag(cmd *cobra.Command, extra ...string) *output {
	o := &output{format: "table", allowed: append([]string{"table", "json", "yaml"}, extra...)}
	cmd.Flags().VarP(o, "output", "o", "output format: "+strings.Join(o.allowed, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(o.allowed, cobra.ShellCompDirectiveNoFileComp)))
	return o
}

func (o *output) String() string { return o.format }
func (o *output) Type() string   { return "format" }

func (o *output) Set(format string) error {
	if !slices.Contains(o.allowed, format) {
		return fmt.Errorf("use one of %s", strings.Join(o.allowed, ", "))
	}
	o.format = format
	return nil
}

// print writes value as JSON or YAML, or calls human for the table format.
func (o *output) print(w io.Writer, value any, human func() error) error {
	switch o.format {
	case "json":
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	case "yaml":
		data, err := yaml.Marshal(value)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	default:
		return human()
	}
}

// printTable aligns rows, the first being the header. Cells may hold users' text.
func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Printable(cell)
		}
		if _, err := fmt.Fprintln(table, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}
