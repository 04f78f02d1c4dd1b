package policies

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topokeeper/topokeeper/policies/internal/source"
)

func manifestInput() *Input {
	return &Input{At: AtCLI, Object: map[string]any{"metadata": map[string]any{"name": "train"}}}
}

func TestASlipLoadsAndWarns(t *testing.T) {
	for dir, tc := range map[string]struct {
		warning             string
		container, manifest Action
	}{
		"noat":          {"r.rego:1: rule needs-owner has no custom.at and reads only input.pod, so it does not run at webhook or cli; put `# METADATA` and `# custom: {at: {node: deny, audit: deny}}`", Deny, Allow},
		"everywhere":    {"team.rego:1: rule team has no custom.at and reads only input.object, so it does not run at node or audit", Allow, Deny},
		"wrongpoint":    {"r.rego:1: rule no-pin reads only input.container, so it never runs; change custom.at to {node: deny, audit: deny}", Allow, Allow},
		"metadata-typo": {`r.rego:3: points under "at" are not read`, Deny, Allow},
		"suffix":        {"team.rego:3: deny_no_team in package main never runs; call it deny, in a package topokeeper.rules.<name>", Allow, Allow},
		"upper":         {"team.rego:1: rule team has no custom.at", Allow, Deny},
	} {
		t.Run(dir, func(t *testing.T) {
			e := mustLoadPolicy(t, Options{PolicyDir: filepath.Join("..", "test", "testdata", "slips", dir), Timeout: time.Minute})
			container, manifest := e.Decide(t.Context(), alignedInput()).Result.Action, e.Decide(t.Context(), manifestInput()).Result.Action
			if warnings := strings.Join(e.Warnings(), "\n"); !strings.Contains(warnings, tc.warning) || container != tc.container || manifest != tc.manifest {
				t.Errorf("a container gets %s and a manifest %s, with the warnings\n%s", container, manifest, warnings)
			}
		})
	}
}

func TestWarnings(t *testing.T) {
	rule := func(metadata, body string) policyTree { return policyTree{"a.rego": metadata + regoRule("a", body)} }
	for name, tc := range map[string]struct {
		files policyTree
		want  string
	}{
		"at misspelled":              {rule("# METADATA\n# custom:\n#   when: {node: warn}\n", "deny contains 1"), `a.rego:3: points under "custom.when"`},
		"at left out":                {rule("# METADATA\n# custom: {node: warn}\n", "deny contains 1"), `a.rego:2: points under "custom"`},
		"METADATA in lower case":     {rule("# metadata\n# custom: {at: {node: warn}}\n", "deny contains 1"), "a.rego:1: this block is not read"},
		"warn_x beside deny":         {rule("", "deny contains 1\nwarn_old contains 2"), "a.rego:4: warn_old in package topokeeper.rules.a never runs; call it warn"},
		"Gatekeeper's form":          {policyTree{"a.rego": "package k8slabels\nviolation contains 1"}, "a.rego:2: violation in package k8slabels never runs; call it deny, in a"},
		"a field read by a library":  {policyTree{"a.rego": regoRule("a", "deny contains data.lib.x"), "b.rego": "package lib\nimport input.pod\nx := pod.name"}, "reads only input.pod"},
		"a rule for bind alone":      {rule("", "deny contains 1 if input.placement"), "never runs; put `# METADATA` and `# custom: {at: {bind: deny}}`"},
		"bad data in capitals":       {policyTree{"a.JSON": "{"}, "a.JSON is skipped"},
		"too much data in capitals":  {policyTree{"a.json": strings.Repeat(" ", source.MaxBytes), "B.YML": "a: 1"}, "B.YML is skipped"},
		"such data that hides rules": {policyTree{"a.YAML": "topokeeper: {rules: {cpuset_drift: {deny: []}}}"}, "are skipped"},
		"Rego in capitals":           {policyTree{"a.REGO": "}"}, "a.REGO: skipped; rename it"},
		"an expired exception":       {policyTree{"config.yaml": "exceptions: [{rule: cpuset-drift, namespaces: [a], reason: old, expires: 2020-01-02}]"}, "config.yaml:1: the exception from rule cpuset-drift (old) expired at 2020-01-02"},
		"a helper that is used":      {rule("", "violation contains 1\ndeny contains v if some v in violation"), ""},
		"the whole input":            {rule("", `deny contains 1 if object.get(input, ["pod", "name"], "") == "x"`), ""},
		"a rule that asks its point": {rule("", `deny contains 1 if { input.at == "cli"; not input.pod }`), ""},
		"both kinds of field":        {rule("", "deny contains 1 if input.pod\ndeny contains 2 if input.object"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			got := mustLoadPolicy(t, tc.files.options(t)).Warnings()
			if len(got) != min(len(tc.want), 1) || !strings.Contains(strings.Join(got, ""), tc.want) {
				t.Errorf("got the warnings %q, want one with %q", got, tc.want)
			}
		})
	}
}

func TestTheExamplesHaveNoSlips(t *testing.T) {
	for _, dir := range []string{"examples", "testdata/dpdk"} {
		if warnings := mustLoadPolicy(t, Options{PolicyDir: dir}).Warnings(); len(warnings) > 0 {
			t.Errorf("%s: %q", dir, warnings)
		}
	}
}
