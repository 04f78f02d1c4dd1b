package policies

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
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

func TestParseSettings(t *testing.T) {
	star := settings{resourceExclude: map[string][]string{"*": {"memory"}}, informerMode: "Dedicated", fingerprintRule: "released"}
	for name, tc := range map[string]struct {
		text string
		want settings
	}{
		"empty":                    {"", settings{informerMode: "Dedicated", fingerprintRule: "released"}},
		"comments and empty keys":  {"# none\n---\nexcludeList:\nrules:\nonError:\ninformerMode:\nexemptNamespaces:\n---\n", settings{informerMode: "Dedicated", fingerprintRule: "released"}},
		"NFD's star left unquoted": {"excludeList:\n  *: [memory]\n", star},
		"NFD's key in any case":    {"ExcludeList: {'*': [memory]}", star},
		"JSON with tabs":           {"{\n\t\"excludeList\": {\n\t\t\"*\": [\"memory\"]\n\t}\n}", star},
		"every key": {everySetting, settings{
			resourceExclude:  map[string][]string{"*": {"hugepages-2Mi", "memory"}, "10": {"hugepages-2Mi"}},
			podExclude:       []map[string]string{{"namespace": "(?s)^ci-.*$", "name": "(?s)^.$"}},
			rules:            map[string]ruleSetting{"a": {line: 12, action: Warn, at: map[Point]Action{AtNode: Deny, AtCLI: Off, AtAudit: Off}}},
			exemptNamespaces: []string{"openshift-*"},
			denyOnError:      true,
			informerMode:     "Shared",
			fingerprintRule:  "master",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := parseSettings("c.yaml", tc.text)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(&tc.want, got, cmp.AllowUnexported(settings{}, ruleSetting{}), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestParseSettingsRefuses(t *testing.T) {
	aliases := "kubelet: &a [" + strings.Repeat("a,", 1000) + "]\nexcludeList:\n"
	for i := range 201 {
		aliases += "  n" + strings.Repeat("n", i) + ": *a\n"
	}
	for text, want := range map[string]string{
		"\nexcludeLists: {}":                   `c.yaml:2: unknown key "excludeLists"; use excludeList, resourceExclude,`,
		"excludeList: [memory]":                "c.yaml:1: expected keys and values",
		"excludeList: {a: memory}":             "c.yaml:1: expected a list",
		"excludeList: {a: [[memory]]}":         "c.yaml:1: expected a single value",
		"excludeList:\n  a: []\n  a: []":       `c.yaml:3: key "a" appears twice`,
		"podExclude: [{namespace: a}]":         `unknown key "namespace"; use namespacePattern or namePattern`,
		"podExclude: [{namePattern: 'a['}]":    `bad pattern "a["`,
		"rules: {a: deny}":                     "write the entry as a: {action: deny}",
		"rules: {a: {acton: deny}}":            `unknown key "acton"; use action or at`,
		"rules: {a: {action: block}}":          `unknown action "block"; use off, dryrun, warn or deny`,
		"rules: {a: {at: {nri: deny}}}":        `unknown point "nri"; use node, audit, bind, webhook or cli`,
		"rules: {a: {<<: {action: deny}}}":     "merge keys (<<) are not read",
		"onError: warn":                        `unknown onError "warn"; use allow or deny`,
		"informerMode: shared":                 `unknown informerMode "shared"; use Dedicated or Shared`,
		"onError: deny\n---\nonError: allow\n": "c.yaml:3: a second YAML document",
		"rules: [":                             "c.yaml: yaml: line 1",
		aliases:                                "limit of 200000 values",
	} {
		_, err := parseSettings("c.yaml", text)
		wantErrorText(t, err, want)
	}
}

func FuzzParseSettings(f *testing.F) {
	f.Add(everySetting)
	f.Add("excludeList: &a\n  *: *a")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseSettings("c.yaml", text)
		if err != nil && !strings.HasPrefix(err.Error(), "c.yaml:") {
			t.Errorf("error %q does not name the file", err)
		}
		if err == nil && s.informerMode != "Dedicated" && s.informerMode != "Shared" {
			t.Errorf("took informerMode %q", s.informerMode)
		}
	})
}

func FuzzAddDataFile(f *testing.F) {
	f.Add("a: &a [1, {b: 2}]\n---\nc: *a")
	f.Add(`{"a": 1e400}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"d/a.yaml", "d/a.json"} {
			root := map[string]any{}
			if err := addDataFile(root, name, text); err == nil && len(root) > 1 {
				t.Errorf("%s wrote outside its folder: %v", name, root)
			}
		}
	})
}
