// Package output prints a command's result in the format that -o chooses.
// Every format escapes the characters that a terminal would act on.
package output

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// ExitStatus is an error that ends the program with no message, because the command has printed its verdict.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Failed is the status of a command that could not do its job. Status 1 is kept for verdicts.
const Failed ExitStatus = 2

// Format holds the flags -o and --no-headers.
type Format struct {
	// Name is table, json, yaml, or one of the command's own formats. -o wide sets it to table.
	Name      string
	Wide      bool
	NoHeaders bool

	allowed []string
}

// Flag adds -o and --no-headers to cmd. The extra formats are those that the command prints itself.
func Flag(cmd *cobra.Command, extra ...string) *Format {
	f := &Format{Name: "table", allowed: append([]string{"table", "wide", "json", "yaml"}, extra...)}
	cmd.Flags().VarP(f, "output", "o", "output format: "+strings.Join(f.allowed, ", "))
	cmd.Flags().BoolVar(&f.NoHeaders, "no-headers", false, "leave out the table's header")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.allowed, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

// String implements pflag.Value.
func (f *Format) String() string { return f.Name }

// Type implements pflag.Value.
func (*Format) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Format) Set(name string) error {
	if !slices.Contains(f.allowed, name) {
		return fmt.Errorf("use one of %s", strings.Join(f.allowed, ", "))
	}
	f.Name, f.Wide = name, name == "wide"
	if f.Wide {
		f.Name = "table"
	}
	return nil
}

// Print writes value as JSON or YAML. For any other format it calls human.
func (f *Format) Print(w io.Writer, value any, human func() error) error {
	switch f.Name {
	case "json":
		return JSON(w, value, "  ")
	case "yaml":
		// The conversion reads JSON as YAML, which allows control characters only as escapes.
		var escaped bytes.Buffer
		if err := JSON(&escaped, value, ""); err != nil {
			return err
		}
		data, err := yaml.JSONToYAML(escaped.Bytes())
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	default:
		return human()
	}
}

// JSON writes value and a newline. With no indent, the value takes one line.
func JSON(w io.Writer, value any, indent string) error {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// encoding/json leaves DEL, the C1 controls and the direction overrides as they are. They can occur only in strings.
	escaped := make([]byte, 0, data.Len())
	for _, r := range data.String() {
		if r >= 0x7f && r <= 0xffff && !strconv.IsGraphic(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	_, err := w.Write(escaped)
	return err
}
