package policies

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/policies/internal/document"
	"github.com/topokeeper/topokeeper/policies/internal/ruleset"
	"github.com/topokeeper/topokeeper/policies/internal/source"
)

func TestLoadRefuses(t *testing.T) {
	rule := func(body string) policyTree { return policyTree{"a.rego": regoRule("a", body)} }
	exclude := func(body string) policyTree { return policyTree{"a.rego": "package topokeeper.exclude\n\n" + body} }
	at := func(at string) policyTree {
		return policyTree{"a.rego": "# METADATA\n# custom:\n#   at: " + at + "\n" + regoRule("a", `deny contains "no"`)}
	}
	manyFiles := policyTree{}
	for i := range source.MaxFiles + 1 {
		manyFiles[fmt.Sprintf("%d.json", i)] = "{}"
	}
	for name, tc := range map[string]struct {
		files policyTree
		want  []string
	}{
		"syntax error":            {rule("deny contains msg if {"), []string{"a.rego:4: unexpected eof"}},
		"old syntax":              {rule(`deny[msg] { msg := "no" }`), []string{"a.rego:3:", "opa fmt --v0-v1"}},
		"empty file":              {policyTree{"a.rego": ""}, []string{"a.rego:1: empty module"}},
		"misspelled field":        {rule(`deny contains "no" if input.container.cpuZone`), []string{"a.rego:3: undefined ref: input.container.cpuZone", "cpuZones"}},
		"misspelled nested field": {rule(`deny contains d.zon if some d in input.container.devices`), []string{"a.rego:3: undefined ref", "pcieRoot"}},
		"field of the wrong type": {rule(`deny contains "no" if input.container.name > input.container.cpus + 1`), []string{"a.rego:3: plus: invalid argument"}},
		"exclude field in a rule": {rule(`deny contains "no" if input.pods`), []string{"a.rego:3: undefined ref: input.pods"}},
		"rule field in exclude":   {exclude(`pods contains input.pod.name`), []string{"a.rego:3: undefined ref: input.pod.name"}},
		"http.send":               {rule(`deny contains "no" if http.send({})`), []string{"a.rego:3: undefined function http.send; rules cannot reach"}},
		"DNS":                     {rule(`deny contains "no" if net.lookup_ip_addr("localhost")`), []string{"undefined function net.lookup_ip_addr"}},
		"environment":             {rule(`deny contains "no" if opa.runtime().env`), []string{"undefined function opa.runtime"}},
		"environment through with": {
			rule(`deny contains "no" if time.now_ns() with time.now_ns as opa.runtime`), []string{"a.rego:3:"},
		},
		"schema that can name a file": {rule(`deny contains "no" if json.match_schema({}, {})`), []string{"undefined function json.match_schema"}},
		"deny as a boolean":           {rule(`deny if input.pod`), []string{"a.rego:3: deny must be a set"}},
		"misspelled deny":             {rule(`denny contains "no"`), []string{"a.rego:1:", "neither deny nor warn"}},
		"misspelled resources":        {exclude(`resource contains "cpu"`), []string{"a.rego:1:", "neither resources nor pods"}},
		"misspelled package":          {policyTree{"a.rego": "package topokeeper.rule.a\ndeny contains 1"}, []string{"a.rego:1: deny in package topokeeper.rule.a would never run"}},
		"conftest's package":          {policyTree{"a.rego": "package main\ndeny contains 1"}, []string{"would never run"}},
		"built-in package":            {policyTree{"a.rego": regoRule("cpuset_drift", `due := true`)}, []string{"a.rego:1:", "is built in"}},
		"unknown point":               {at("{nod: deny}"), []string{`a.rego:1: unknown point "nod"`}},
		"unknown action":              {at("{node: block}"), []string{`a.rego:1: unknown action "block"`}},
		"points as a list":            {at("[node]"), []string{"custom.at must map points"}},
		"points on a rule":            {rule("# METADATA\n# custom: {at: {node: warn}}\ndeny contains 1"), []string{"a.rego:3: custom.at has no effect here"}},
		"whole set beside a list": {
			policyTree{"a.rego": "package topokeeper.exclude\nresources := {\"a\"}", "config.yaml": "excludeList: {a: [b]}"},
			[]string{"a.rego:2", "`contains`"},
		},
		"unknown rule id":     {policyTree{"config.yaml": "rules:\n  cpuset_drift: {action: deny}"}, []string{`config.yaml:2: unknown rule "cpuset_drift"`}},
		"point without input": {policyTree{"config.yaml": "rules:\n  cpuset-drift: {at: {cli: deny}}"}, []string{"config.yaml:2: rule cpuset-drift does not run at cli; use audit or node"}},
		"bad JSON":            {policyTree{"a.json": "{\n\"a\": 1,\n}"}, []string{"a.json: line 3:"}},
		"bad YAML":            {policyTree{"a.yaml": "a: 1\n b: 2"}, []string{"a.yaml: yaml: line 2"}},
		"list at the top":     {policyTree{"a.yaml": "[1]"}, []string{"a.yaml: a data file at the top must hold keys"}},
		"data set twice":      {policyTree{"a.yaml": "x: {z: 1}", "x/b.json": `{"z": 2}`}, []string{"b.json: data.x.z is set elsewhere too"}},
		"data over a rule":    {policyTree{"a.yaml": "topokeeper: {rules: {cpuset_drift: {deny: []}}}"}, []string{"conflicting rule for data path"}},
		"too much Rego":       {rule("#" + strings.Repeat("x", ruleset.MaxRegoBytes)), []string{"a.rego:", "limit of 256 KiB"}},
		"too large a file":    {policyTree{"a.json": strings.Repeat(" ", source.MaxBytes+1)}, []string{"a.json: larger than the limit of 1 MiB"}},
		"too large a config":  {policyTree{"config.yaml": strings.Repeat(" ", source.MaxBytes+1)}, []string{"config.yaml: larger than the limit of 1 MiB"}},
		"too much in all":     {policyTree{"a.json": strings.Repeat(" ", source.MaxBytes), "b.json": "{}"}, []string{"limit of 1 MiB or 1000 files"}},
		"too many files":      {manyFiles, []string{"limit of 1 MiB or 1000 files"}},
		"too deep a folder":   {policyTree{strings.Repeat("d/", source.MaxDepth+1) + "a.json": "{}"}, []string{"more than 16 deep"}},
		"too deep Rego":       {rule("deny contains " + strings.Repeat("[", 100_000)), []string{"a.rego: brackets nested past the limit of 100"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Load(t.Context(), tc.files.options(t))
			wantErrorText(t, err, tc.want...)
		})
	}
}

func TestLoadRefusesMissingFiles(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for _, options := range []Options{{PolicyDir: missing}, {ConfigFile: missing}, {OPAConfig: missing}} {
		_, err := Load(t.Context(), options)
		wantErrorText(t, err, missing)
	}
}

func TestLoadTakesFilesAsPeopleSaveThem(t *testing.T) {
	e := mustLoadPolicy(t, policyTree{
		"a.rego":         "\ufeff# METADATA\r\n# custom: {at: {node: warn}}\r\npackage topokeeper.rules.a\r\ndeny contains concat(\" \", [data.a, data.b, data.team.c, data.d])\r\n",
		"a.yaml":         "---\n# nothing\n---\na: one\n---\nb: two\n",
		"team/c.json":    "\ufeff{\"c\": \"three\"}",
		"utf16.yml":      "\xff\xfed\x00:\x00 \x00x\x00",
		"empty.json":     "",
		"README.md":      "not policy",
		".a.rego.swp":    "junk",
		".git/x.json":    "junk",
		"junk_test.rego": "a test never keeps the rules from loading",
	}.options(t))
	wantVerdict(t, Result{Action: Warn, Findings: []Finding{{Rule: "a", Action: Warn, Message: "one two three x"}}}, e.Decide(t.Context(), alignedInput()))
}

func TestLoadTakesRegoAtTheLimit(t *testing.T) {
	brackets := strings.Repeat("(", document.MaxRegoNesting+1)
	rule := regoRule("a", `deny contains "\"`+brackets+`" # `+brackets+"\nx := `"+brackets+"`")
	e := mustLoadPolicy(t, policyTree{"a.rego": rule + strings.Repeat("#", ruleset.MaxRegoBytes-len(rule))}.options(t))
	if got := e.Decide(t.Context(), alignedInput()).Result.Action; got != Deny {
		t.Errorf("got %s, want deny", got)
	}
}

func TestRevisionFollowsContentAlone(t *testing.T) {
	revision := func(files policyTree) string { return mustLoadPolicy(t, files.options(t)).State().Revision }
	base := revision(policyTree{"a.json": "{}"})
	if got := revision(policyTree{"a.json": "{}", "a_test.rego": "package a_test"}); got != base {
		t.Errorf("another folder with a test added has revision %s, want %s", got, base)
	}
	if revision(policyTree{"a.json": `{"a": 1}`}) == base || revision(policyTree{"a.json": "{}", "config.yaml": "onError: deny"}) == base {
		t.Error("a change of data or config kept the revision")
	}
}

func TestSchemaIsJSON(t *testing.T) {
	data, err := Schema(Input{})
	var schema struct{ Properties map[string]any }
	if err != nil || json.Unmarshal(data, &schema) != nil || schema.Properties["container"] == nil {
		t.Errorf("got %v and %s", err, data)
	}
}
