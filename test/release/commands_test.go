//go:build integration && linux

package release

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// flagLine matches a flag in a help text: its shorthand, name, kind of value and description.
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)(?:\[=\S+\])?( \S+)?  +(.*)$`)
	flagDefault = regexp.MustCompile(`\(default ("[^ ]*"|[^ :]+)\)$`)
)

func TestCommandsAndFlags(t *testing.T) {
	today := facts{}
	var visit func(command []string)
	visit = func(command []string) {
		name := strings.Join(append([]string{"topokeeper"}, command...), " ")
		today.Insert(name)
		help := string(topokeeper(t, slices.Concat(command, []string{"--help"})...))
		flags := flagLine.FindAllStringSubmatch(help, -1)
		if _, list, _ := strings.Cut(help, "Flags:\n"); len(regexp.MustCompile(`(?m)^ {2,6}-`).FindAllString(list, -1)) > len(flags) {
			t.Errorf("flagLine misses a flag of %s, which the baseline would then lack:\n%s", name, list)
		}
		for _, match := range flags {
			flag := name + " " + match[2]
			if match[3] != "" {
				flag += "=VALUE"
			}
			today.Insert(flag)
			if match[1] != "" {
				today.Insert(flag + " is also " + match[1])
			}
			if value := flagDefault.FindStringSubmatch(match[4]); value != nil {
				// A list may grow, so each of its elements is a fact of its own.
				for element := range strings.SplitSeq(strings.Trim(value[1], `"[]`), ",") {
					today.Insert(flag + " defaults to " + element)
				}
			}
		}
		// The shell's completions list each subcommand as its name, a tab and its summary.
		for line := range strings.Lines(string(topokeeper(t, slices.Concat([]string{"__complete"}, command, []string{""})...))) {
			if sub, _, ok := strings.Cut(line, "\t"); ok && sub != "help" && !strings.HasPrefix(sub, "-") {
				visit(slices.Concat(command, []string{sub}))
			}
		}
	}
	visit(nil)
	requireReleased(t, "commands.txt", today)
}

func TestRuleIDs(t *testing.T) {
	var rules []struct{ ID string }
	must(t, json.Unmarshal(topokeeper(t, "policy", "list", "-o", "json"), &rules))
	today := facts{}
	for _, rule := range rules {
		today.Insert(rule.ID)
	}
	requireReleased(t, "rules.txt", today)
}

// schema is the part of a JSON schema that names fields and their types.
type schema struct {
	Type                 any
	Enum                 []any
	Properties           map[string]*schema
	Items                *schema
	AdditionalProperties json.RawMessage
}

// walk calls visit for each field below s.
func (s *schema) walk(path string, visit func(path string, field *schema)) {
	below := map[string]*schema{}
	for name, field := range s.Properties {
		below["."+name] = field
	}
	if s.Items != nil {
		below["[]"] = s.Items
	}
	if values := new(schema); json.Unmarshal(s.AdditionalProperties, values) == nil {
		below[".*"] = values
	}
	for step, field := range below {
		visit(path+step, field)
		field.walk(path+step, visit)
	}
}

func TestPolicyInput(t *testing.T) {
	today := facts{}
	for root, flag := range map[string]string{"input": "--exclude=false", "exclude input": "--exclude"} {
		var input schema
		must(t, json.Unmarshal(topokeeper(t, "policy", "schema", flag), &input))
		input.walk(root, func(path string, field *schema) {
			kind, _ := field.Type.(string)
			today.Insert(strings.TrimSpace(path + " " + kind))
		})
	}
	requireReleased(t, "policy-input.txt", today)
}

// An unknown key is an error, so a file that loads has lost none.
func TestConfigKeys(t *testing.T) {
	if *record != "" {
		config := readFile(t, scenario+"/config.yaml")
		reference := readFile(t, repoRoot+"/docs/configuration.md")
		_, table, _ := strings.Cut(string(reference), "\n| Key |")
		table, _, _ = strings.Cut(table, "\n\n")
		for _, row := range regexp.MustCompile("\n\\| `(\\w+)").FindAllStringSubmatch(table, -1) {
			if !strings.Contains(string(config), "\n"+row[1]+":") {
				t.Errorf("%s/config.yaml must use every key, and lacks %s", scenario, row[1])
			}
		}
		writeFile(t, filepath.Join(released, *record, "config.yaml"), config)
	}
	eachRelease(t, "config.yaml", func(t *testing.T, file string) {
		var rules []struct {
			ID string
			At map[string]string
		}
		must(t, json.Unmarshal(topokeeper(t, "policy", "list", "--config", file, "-o", "json"), &rules))
		actions := map[string]map[string]string{}
		for _, rule := range rules {
			actions[rule.ID] = rule.At
		}
		if at := actions["cpus-span-zones"]; at["node"] != "deny" || at["audit"] != "dryrun" {
			t.Errorf("the file sets cpus-span-zones to deny at node and to dryrun elsewhere, and it is %v", at)
		}
	})
}
