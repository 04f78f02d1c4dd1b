package main

import (
	"io"

	"github.com/spf13/cobra"

	formats "github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

// These names serve the commands that do not import the package output yet.

type exitStatus = formats.ExitStatus

const failed = formats.Failed

var commands []func() *cobra.Command

func addUnlisted(root *cobra.Command) {
	for _, command := range commands {
		cmd := command()
		if found, _, _ := root.Find([]string{cmd.Name()}); found == root {
			root.AddCommand(cmd)
		}
	}
}

type output struct {
	*formats.Format
	format string
}

func (o *output) Set(name string) error {
	err := o.Format.Set(name)
	o.format = o.Name
	return err
}

func outputFlag(cmd *cobra.Command, extra ...string) *output {
	o := &output{formats.Flag(cmd, extra...), "table"}
	cmd.Flags().Lookup("output").Value = o
	return o
}

func (o *output) print(w io.Writer, value any, human func() error) error {
	return o.Print(w, value, human)
}

func printTable(w io.Writer, rows [][]string) error { return formats.Table(w, rows) }
