package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes/nodestest"
)

//go:generate env UPDATE=1 go test -run ^TestTheReferenceIsCurrent$ .

const referenceHead = `# Commands and flags

<!-- Generated from the commands' help by go generate ./cmd/topokeeper. Do not edit. -->

A command that cannot do its job exits with 2. Status 1 is for verdicts, such as a denial or a difference.
The agent, ` + "`--local`" + ` and the flags that go with it exist only on Linux.
`

func TestTheReferenceIsCurrent(t *testing.T) {
	t.Setenv("NODE_ADDRESS", "") // It would change a default.
	if os.Getenv("UPDATE") != "" {
		if err := os.MkdirAll("../../docs/reference", 0o755); err != nil {
			t.Fatal(err)
		}
	}
	nodestest.Golden(t, "../../docs/reference/commands.md", reference(rootCommand()))
	if t.Failed() {
		t.Log("run go generate ./cmd/topokeeper")
	}
}

// reference gives each command a section. Flags that three or more commands have in common are described once, at the end.
func reference(root *cobra.Command) string {
	root.InitDefaultCompletionCmd()
	commands := documented(root)
	users := map[string][]string{} // The commands that have a flag, by the flag's row.
	for _, cmd := range commands {
		for _, flag := range visibleFlags(cmd) {
			users[flagRow(flag)] = append(users[flagRow(flag)], commandName(cmd))
		}
	}

	var page strings.Builder
	page.WriteString(referenceHead + "\n| Command | What it does |\n|---|---|\n")
	for _, cmd := range commands {
		fmt.Fprintf(&page, "| [%s](#%s) | %s |\n", commandName(cmd), strings.ReplaceAll(commandName(cmd), " ", "-"), markdown(cmd.Short))
	}
	var groups []string
	shared := map[string][]string{}
	for _, cmd := range commands {
		describe(&page, cmd)
		var own, others []string
		for _, flag := range visibleFlags(cmd) {
			row := flagRow(flag)
			if len(users[row]) < 3 {
				own = append(own, row)
				continue
			}
			others = append(others, "`--"+flag.Name+"`")
			group := strings.Join(users[row], ", ")
			if shared[group] == nil {
				groups = append(groups, group)
			}
			if !slices.Contains(shared[group], row) {
				shared[group] = append(shared[group], row)
			}
		}
		page.WriteString(flagTable(own))
		if others != nil {
			fmt.Fprintf(&page, "\n[Shared flags](#shared-flags): %s.\n", strings.Join(others, ", "))
		}
	}
	page.WriteString("\n## Shared flags\n")
	for _, group := range groups {
		fmt.Fprintf(&page, "\nFor %s:\n%s", group, flagTable(shared[group]))
	}
	return page.String()
}

// documented returns the commands below parent. The shells under completion differ only in name, so it stands for them.
func documented(parent *cobra.Command) (commands []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		switch {
		case cmd.Hidden:
		case cmd.HasSubCommands() && cmd.Name() != "completion":
			if cmd.HasAvailableLocalFlags() { // It is more than a heading for the others.
				commands = append(commands, cmd)
			}
			commands = append(commands, documented(cmd)...)
		default:
			commands = append(commands, cmd)
		}
	}
	return commands
}

func commandName(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), "topokeeper ")
}

func describe(page *strings.Builder, cmd *cobra.Command) {
	usage, help := cmd.UseLine(), strings.TrimSpace(cmd.Long)
	if help == "" {
		help = cmd.Short + "."
	}
	if cmd.Name() == "completion" {
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		usage = cmd.CommandPath() + " " + strings.Join(names, "|")
	}
	fmt.Fprintf(page, "\n## %s\n\n```\n%s\n```\n\n%s\n", commandName(cmd), usage, markdown(help))
	if cmd.Example != "" {
		fmt.Fprintf(page, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
	}
}

func visibleFlags(cmd *cobra.Command) (flags []*pflag.Flag) {
	for _, set := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		set.VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				flags = append(flags, flag)
			}
		})
	}
	return flags
}

func flagRow(flag *pflag.Flag) string {
	kind, usage := pflag.UnquoteUsage(flag)
	name := strings.TrimSpace("--" + flag.Name + " " + kind)
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand + ", " + name
	}
	var byDefault string
	if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
		byDefault = "`" + strings.Trim(flag.DefValue, "[]") + "`"
	}
	return fmt.Sprintf("| `%s` | %s | %s |\n", name, byDefault, strings.NewReplacer("|", `\|`, "\n", " ").Replace(markdown(usage)))
}

func flagTable(rows []string) string {
	if rows == nil {
		return ""
	}
	return "\n| Flag | Default | Meaning |\n|---|---|---|\n" + strings.Join(rows, "")
}

// markdown keeps plain text from being read as markup.
func markdown(plain string) string {
	return strings.NewReplacer("<", `\<`, "*", `\*`, "$", `\$`).Replace(plain)
}
