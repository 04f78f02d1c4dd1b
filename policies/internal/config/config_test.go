package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/topokeeper/topokeeper/policies/input"
)

const everySetting = `
excludeList:
  "*": &pages [hugepages-2Mi]
resourceExclude:
  "*": [memory]
  10: *pages
podExclude:
  - {namespacePattern: "ci-*", namePattern: "?"}
kubelet:
  topologyManagerPolicy: single-numa-node
rules:
  a: {action: warn, at: {node: deny, cli: off, audit: false}}
exemptNamespaces: [openshift-*]
onError: deny
informerMode: Shared
fingerprintRule: master
`

func TestParse(t *testing.T) {
	star := Config{ResourceExclude: map[string][]string{"*": {"memory"}}, InformerMode: "Dedicated", FingerprintRule: "released"}
	for name, tc := range map[string]struct {
		text string
		want Config
	}{
		"empty":                    {"", Config{InformerMode: "Dedicated", FingerprintRule: "released"}},
		"comments and empty keys":  {"# none\n---\nexcludeList:\nrules:\nonError:\ninformerMode:\nexemptNamespaces:\n---\n", Config{InformerMode: "Dedicated", FingerprintRule: "released"}},
		"NFD's star left unquoted": {"excludeList:\n  *: [memory]\n", star},
		"NFD's key in any case":    {"ExcludeList: {'*': [memory]}", star},
		"JSON with tabs":           {"{\n\t\"excludeList\": {\n\t\t\"*\": [\"memory\"]\n\t}\n}", star},
		"RTE's file on OpenShift 4.17": {"podExcludes: {ci: 'job-*'}\ntopologyManagerPolicy: none\ntopologyManagerScope: pod", Config{
			PodExclude: []map[string]string{{"namespace": "(?s)^ci$", "name": "(?s)^job-.*$"}}, InformerMode: "Dedicated", FingerprintRule: "released",
		}},
		"every key": {everySetting, Config{
			ResourceExclude:  map[string][]string{"*": {"hugepages-2Mi", "memory"}, "10": {"hugepages-2Mi"}},
			PodExclude:       []map[string]string{{"namespace": "(?s)^ci-.*$", "name": "(?s)^.$"}},
			Rules:            map[string]Rule{"a": {Line: 12, Setting: Setting{Action: input.Warn, At: map[input.Point]input.Action{input.AtNode: input.Deny, input.AtCLI: input.Off, input.AtAudit: input.Off}}}},
			ExemptNamespaces: []string{"openshift-*"},
			DenyOnError:      true,
			InformerMode:     "Shared",
			FingerprintRule:  "master",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Parse("c.yaml", tc.text)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(&tc.want, got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestParseRefuses(t *testing.T) {
	aliases := "kubelet: &a [" + strings.Repeat("a,", 1000) + "]\nexcludeList:\n"
	for i := range 201 {
		aliases += "  n" + strings.Repeat("n", i) + ": *a\n"
	}
	for text, want := range map[string]string{
		"\nexcludeLists: {}":                                 `c.yaml:2: unknown key "excludeLists"; use excludeList, resourceExclude,`,
		"excludeList: [memory]":                              "c.yaml:1: expected keys and values",
		"excludeList: {a: memory}":                           "c.yaml:1: expected a list",
		"excludeList: {a: [[memory]]}":                       "c.yaml:1: expected a single value",
		"excludeList:\n  a: []\n  a: []":                     `c.yaml:3: key "a" appears twice`,
		"podExclude: [{namespace: a}]":                       `unknown key "namespace"; use namespacePattern or namePattern`,
		"podExclude: [{namePattern: 'a['}]":                  `bad pattern "a["`,
		"rules: {a: deny}":                                   "write the entry as a: {action: deny}",
		"rules: {a: {acton: deny}}":                          `unknown key "acton"; use action, at, scoped or onDeny`,
		"rules: {a: {action: block}}":                        `unknown action "block"; use off, dryrun, warn or deny`,
		"rules: {a: {at: {nri: deny}}}":                      `unknown point "nri"; use node, audit, bind, webhook or cli`,
		"rules: {a: {<<: {action: deny}}}":                   "merge keys (<<) are not read",
		"onError: warn":                                      `unknown onError "warn"; use allow or deny`,
		"informerMode: shared":                               `unknown informerMode "shared"; use Dedicated or Shared`,
		"onError: deny\n---\nonError: allow\n":               "c.yaml:3: a second YAML document",
		"rules:\n\ta: {}":                                    "line 2 is indented with a tab",
		"onDeny: delete":                                     `unknown onDeny "delete"; use retry or evict`,
		"fingerprintRule: new":                               `unknown fingerprintRule "new"`,
		"rules: {a: {scoped: [{action: deny}]}}":             "a scope needs namespaces or a nodeSelector",
		"rules: {a: {scoped: [{namespaces: [a]}]}}":          "a scope needs",
		"rules: {a: {scoped: [{nodeSelector: 'a b'}]}}":      "bad selector",
		"exceptions: [{podSelector: {}}]":                    "an empty selector",
		"exceptions: [{podSelector: {matchLabels: {a: b}}}]": "matchLabels is not read",
		"exceptions: [{rule: a, namespaces: [a]}]":           "an exception needs a rule, namespaces and a reason",
		"exceptions: [{expires: tomorrow}]":                  `bad time "tomorrow"`,
		"rules: [":                                           "c.yaml: yaml: line 1",
		aliases:                                              "limit of 200000 values",
	} {
		_, err := Parse("c.yaml", text)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everySetting)
	f.Add("excludeList: &a\n  *: *a")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse("c.yaml", text)
		if err != nil && !strings.HasPrefix(err.Error(), "c.yaml:") {
			t.Errorf("error %q does not name the file", err)
		}
		if err == nil && s.InformerMode != "Dedicated" && s.InformerMode != "Shared" {
			t.Errorf("took informerMode %q", s.InformerMode)
		}
	})
}
