package manifest

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	kubectlyaml "sigs.k8s.io/yaml"
)

// summary gives "line kind" for each object, and then the problems.
func summary(objects []Object, problems []Problem) (lines []string) {
	for _, o := range objects {
		lines = append(lines, fmt.Sprint(o.where.line, " ", o.Value["kind"]))
	}
	for _, p := range problems {
		lines = append(lines, p.Error())
	}
	return lines
}

func TestReadForms(t *testing.T) {
	const pod, jsonPod = "apiVersion: v1\nkind: Pod\n", `{"apiVersion": "v1", "kind": "Pod"}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(pod + "---\n" + pod)
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		text string
		want []string
	}{
		"helm's comments and empty documents": {"---\n# Source: a\n---\n# Source: b\n" + pod + "--- # c\n" + pod + "...\n---", []string{"5 Pod", "8 Pod"}},
		"CRLF and a BOM":                      {"\ufeff" + strings.ReplaceAll(pod+"---\n"+pod, "\n", "\r\n"), []string{"1 Pod", "4 Pod"}},
		"UTF-16 from PowerShell":              {utf16, []string{"1 Pod", "4 Pod"}},
		"directive":                           {"%YAML 1.2\n---\n" + pod, []string{"3 Pod"}},
		"marker inside a block":               {pod + "data: |\n  ---\n  kind: Job\n", []string{"1 Pod"}},
		"flow YAML":                           {"--- {apiVersion: v1, kind: Pod}\n---\n{apiVersion: v1, kind: Pod}", []string{"1 Pod", "3 Pod"}},
		"JSON stream and array":               {jsonPod + "\n[\n\t" + jsonPod + "\n]", []string{"1 Pod", "3 Pod"}},
		"JSON escape that YAML lacks":         {`{"apiVersion": "v1", "kind": "Pod", "a": "\ud83d\ude00"}`, []string{"1 Pod"}},
		"nested List":                         {"kind: List\nitems:\n- kind: List\n  items:\n  - " + jsonPod, []string{"5 Pod"}},
		"typed list":                          {"apiVersion: v1\nkind: PodList\nitems:\n- metadata: {}\n", []string{"4 Pod"}},
		"JSON List over several lines":        {"{\"items\": [\n" + jsonPod + "\n,\n\n" + jsonPod + "], \"kind\": \"List\"}", []string{"2 Pod", "5 Pod"}},
		"empty List":                          {"kind: List\nitems:\n", nil},
		"kind that only ends in List":         {"apiVersion: a/v1\nkind: AllowList\n", []string{"1 AllowList"}},
		"tab":                                 {pod + "---\na:\n\tb: c\n---\n" + pod, []string{"1 Pod", "7 Pod", "-:5: bad YAML: found character that cannot start any token; line 5 is indented with a tab, so indent with spaces"}},
		"missing separator":                   {pod + pod, []string{"-:3: apiVersion is repeated; put a --- line between objects"}},
		"truncated JSON":                      {jsonPod + "\n{\"kind\":\n", []string{"1 Pod", "-:2: bad JSON: unexpected EOF; check the commas, quotes and brackets here"}},
		"template":                            {pod + "name: {{ .Name }}\n", []string{"-:3: a key is not text; if this is a template, render it first"}},
		"no apiVersion":                       {"kind: Pod\n", []string{"-:1: this Pod has no apiVersion; add one"}},
		"kind in lower case":                  {"apiVersion: batch/v1\nkind: job\n", []string{`-:2: no cluster has the kind "job" in "batch/v1"; check the spelling and capitals`}},
		"known custom kind in capitals":       {"apiVersion: ray.io/v1\nkind: RAYJOB\n", []string{`-:2: no cluster has the kind "RAYJOB" in "ray.io/v1"; check the spelling and capitals`}},
		"custom kind in capitals":             {"apiVersion: a.io/v1\nkind: DNS\n", []string{"1 DNS"}},
		"no-break space":                      {"apiVersion:\u00a0v1\nkind: Pod\n", []string{"-:2: bad YAML: mapping values are not allowed in this context; line 1 has a no-break space, so replace it with a plain one"}},
		"infinity":                            {pod + "a: .inf\n", []string{"-:3: .inf is not a number that JSON can hold; quote it"}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tc.want, summary(Read([]string{Stdin}, strings.NewReader(tc.text)))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

const trickyValues = `apiVersion: v1
kind: Pod
scalars: [yes, "yes", Off, n, 010, 0x10, 1_000, 1e3, 4.0, +5, ~, "", 2024-01-02, 1:30, !!str 4, !!binary aGk=, 18446744073709551615]
keys: {1: a, true: b, y: c, repeated: 1, repeated: 2}
base: &base {a: 1, b: 1}
merged: {b: 2, <<: [*base, {a: 3, c: 3}], c: 4}
`

func TestValuesAreKubectls(t *testing.T) {
	theirs, err := kubectlyaml.YAMLToJSON([]byte(trickyValues))
	if err != nil {
		t.Fatal(err)
	}
	ours, err := json.Marshal(objectsIn(t, []byte(trickyValues))[0].whole().Value)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(theirs), string(ours)); diff != "" {
		t.Errorf("(-kubectl +ours):\n%s", diff)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestLimits(t *testing.T) {
	bomb := "apiVersion: v1\nkind: Pod\na0: &a0 [x, x]\n"
	for i := range 50 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	nested := func(depth int) string {
		return `{"apiVersion": "v1", "kind": "Pod", "a": ` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}"
	}
	for name, tc := range map[string]struct {
		from io.Reader
		want string
	}{
		"size":               {endless{}, "larger than the limit of 64 MiB"},
		"aliases of aliases": {strings.NewReader(strings.Repeat(bomb+"---\n", 100)), "aliases expand past the limit"},
		"aliases of a text":  {strings.NewReader("a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]"), "aliases expand past the limit"},
		"alias cycle":        {strings.NewReader("a: &a [*a]"), "deeper than the limit of 200"},
		"nesting":            {strings.NewReader(nested(maxDepth + 1)), "deeper than the limit of 200"},
		"endless nesting":    {strings.NewReader(strings.Repeat("[", 1<<20)), "deeper than the limit of 200"},
		"deepest allowed":    {strings.NewReader(nested(maxDepth)), "1 Pod"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := summary(Read([]string{Stdin}, tc.from)); len(got) != 1 || !strings.Contains(got[0], tc.want) {
				t.Errorf("got %.200q, want only %q", got, tc.want)
			}
		})
	}
}

func TestReadFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	const pod = "apiVersion: v1\nkind: Pod\n"
	for name, text := range map[string]string{
		"app/b/pod.YML": pod, "app/a.yaml": pod, "app/.git/pod.yaml": pod, "app/README.md": pod,
		"app/Chart.yaml": "apiVersion: v2\nname: app\n", "app/kustomization.yaml": "kind: Kustomization\n", "app/list.json": `["a"]`,
		"app/slip.yaml": "apiVersion: v1\nKind: Pod\nmetadata: {name: a}\n",
	} {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	objects, problems := Read([]string{"app", "./app/a.yaml"}, nil)
	var got []string
	for _, o := range objects {
		got = append(got, filepath.ToSlash(o.File))
	}
	for _, p := range problems {
		got = append(got, "problem "+filepath.ToSlash(p.File))
	}
	if diff := cmp.Diff([]string{"app/a.yaml", "app/b/pod.YML", "problem app/slip.yaml"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Whatever is read must be JSON, have a line, and get an answer from every built-in rule.
func FuzzParse(f *testing.F) {
	f.Add([]byte(trickyValues), "merged.a")
	f.Add(mixedManifests(5), "spec.devices.requests[0].exactly")
	f.Add([]byte(`{"kind": "JobList", "apiVersion": "batch/v1", "items": [{"spec": {"template": {}}}]} []`), "spec[-1]")
	c := checker(f, "1.35", "DRAPrioritizedList=false")
	f.Fuzz(func(t *testing.T, data []byte, path string) {
		objects, _ := parse("fuzz", data, true)
		for _, o := range objects {
			if _, err := json.Marshal(o.Value); err != nil || o.where.find(path).line < 1 {
				t.Errorf("%v at line %d: %v", o.Value, o.where.find(path).line, err)
			}
		}
		c.Old = objects
		_, problems := c.Check(t.Context(), objects)
		for _, p := range problems {
			if strings.Contains(p.Cause, "gave no answer") {
				t.Error(p)
			}
		}
	})
}

func parse(file string, data []byte, named bool) ([]Object, []Problem) {
	return (&parser{file: file, named: named}).parse(data)
}
