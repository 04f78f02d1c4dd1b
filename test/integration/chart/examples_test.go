//go:build integration

package chart

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/policies"
)

func TestTheConfigExampleInValuesLoads(t *testing.T) {
	values, err := os.ReadFile(chartDir + "/values.yaml")
	must(t, err)
	example := regexp.MustCompile(`(?m)^config: \{\}\n((?:#  .*\n)+)`).FindSubmatch(values)
	if example == nil {
		t.Fatal("values.yaml has no example under config")
	}
	file := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(file, []byte(strings.ReplaceAll(string(example[1]), "#  ", "")), 0o644))
	engine, err := policies.Load(t.Context(), policies.Options{ConfigFile: file})
	must(t, err)
	must(t, engine.Close())
}

// A YAML block in the manual is taken for values if it sets a group of them, such as guard.
func TestTheValuesInTheManualRender(t *testing.T) {
	text, err := os.ReadFile(chartDir + "/values.yaml")
	must(t, err)
	var defaults map[string]any
	must(t, yaml.Unmarshal(text, &defaults))
	pages, err := filepath.Glob("../../../docs/*.md")
	must(t, err)
	examples := 0
	for _, page := range append(pages, "../../../README.md") {
		text, err := os.ReadFile(page)
		must(t, err)
		for _, block := range regexp.MustCompile("(?s)```yaml\n((\\w+):.*?)```").FindAllStringSubmatch(string(text), -1) {
			if _, isValues := defaults[block[2]].(map[string]any); isValues {
				examples++
				if out, err := template(t, "topokeeper", block[1]); err != nil {
					t.Errorf("%s: %v\n%s\n%s", page, err, block[1], out)
				}
			}
		}
	}
	if examples == 0 {
		t.Error("found no values in the manual")
	}
}
