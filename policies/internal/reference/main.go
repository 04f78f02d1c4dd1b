// Command reference writes the rule reference, from the METADATA of the built-in rules, to the file that it is given.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/topokeeper/topokeeper/policies"
)

const introduction = `<!-- Generated from the rules' METADATA by "go generate ./policies". Do not edit. -->

# Built-in rules

The table gives each rule's default [action](configuration.md#actions) at each [point](policy.md#points).
A dash means that the rule cannot run there. The [configuration](configuration.md) changes an action by the rule's id.

| Rule | node | audit | webhook | cli | Checks that |
|---|---|---|---|---|---|
`

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: reference FILE")
	}
	page, err := render(context.Background())
	if err == nil {
		err = os.WriteFile(os.Args[1], []byte(page), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func render(ctx context.Context) (string, error) {
	engine, err := policies.Load(ctx, policies.Options{})
	if err != nil {
		return "", err
	}
	var table, sections strings.Builder
	for _, rule := range engine.Rules() {
		fmt.Fprintf(&table, "| [`%s`](#%[1]s) |", rule.ID)
		for _, point := range []policies.Point{policies.AtNode, policies.AtAudit, policies.AtWebhook, policies.AtCLI} {
			fmt.Fprintf(&table, " %s |", cmp.Or(rule.At[point], "-"))
		}
		fmt.Fprintf(&table, " %s |\n", strings.ReplaceAll(rule.Title, "|", `\|`))
		fmt.Fprintf(&sections, "\n## %s\n\n%s\n\n[Source and tests](../policies/rules/%[1]s)\n", rule.ID, rule.Description)
	}
	return introduction + table.String() + sections.String(), nil
}
