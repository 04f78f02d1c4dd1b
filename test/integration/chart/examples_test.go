//go:build integration

package chart

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	opaconfig "github.com/open-policy-agent/opa/v1/config"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/policies"
)

type example struct{ page, text string }

// examplesIn returns the manual's code blocks of one language.
func examplesIn(t *testing.T, language string) (examples []example) {
	t.Helper()
	pages, err := filepath.Glob("../../../docs/*.md")
	must(t, err)
	for _, page := range append(pages, "../../../README.md") {
		text, err := os.ReadFile(page)
		must(t, err)
		for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			examples = append(examples, example{filepath.Base(page), block[1]})
		}
	}
	if len(examples) == 0 {
		t.Fatalf("found no %s in the manual", language)
	}
	return examples
}

// manualRules writes all the manual's Rego to one directory, as its configurations name those rules.
func manualRules(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for i, example := range examplesIn(t, "rego") {
		name := fmt.Sprintf("%s-%d.rego", example.page, i)
		if strings.Contains(example.text, "\ntest_") {
			name = strings.Replace(name, ".rego", "_test.rego", 1)
		}
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(example.text), 0o644))
	}
	return dir
}

// requireLoads fails on a warning too, such as that of a rule that does not exist.
func requireLoads(t *testing.T, policyDir, config string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(file, []byte(config), 0o644))
	engine, err := policies.Load(t.Context(), policies.Options{PolicyDir: policyDir, ConfigFile: file})
	must(t, err)
	if warnings := engine.Warnings(); len(warnings) > 0 {
		t.Errorf("%s\n%s", config, strings.Join(warnings, "\n"))
	}
	must(t, engine.Close())
}

func TestTheConfigExampleInValuesLoads(t *testing.T) {
	values, err := os.ReadFile(chartDir + "/values.yaml")
	must(t, err)
	example := regexp.MustCompile(`(?m)^config: \{\}\n((?:#  .*\n)+)`).FindSubmatch(values)
	if example == nil {
		t.Fatal("values.yaml has no example under config")
	}
	requireLoads(t, "", strings.ReplaceAll(string(example[1]), "#  ", ""))
}

// The first key of a YAML block says what it is. One that nothing else claims must be a configuration file.
func TestTheExamplesInTheManualLoad(t *testing.T) {
	text, err := os.ReadFile(chartDir + "/values.yaml")
	must(t, err)
	var defaults map[string]any
	must(t, yaml.Unmarshal(text, &defaults))
	rules := manualRules(t)
	for _, example := range examplesIn(t, "yaml") {
		key := strings.TrimSpace(regexp.MustCompile(`(?m)^[^#\n][^:]*`).FindString(example.text))
		t.Run(example.page+" "+key, func(t *testing.T) {
			_, isValue := defaults[key]
			switch {
			case isValue:
				if config := get[corev1.ConfigMap](t, render(t, example.text), "ConfigMap/topokeeper-config").Data["config.yaml"]; config != "{}\n" {
					requireLoads(t, rules, config)
				}
			case key == "services":
				_, err := opaconfig.ParseConfig([]byte(example.text), "example")
				must(t, err)
			case key == "apiVersion", key == "metadata", key == "resources", key == "- job_name":
				// These are for Kubernetes, kustomize and Prometheus.
				must(t, yaml.UnmarshalStrict([]byte(example.text), new(any)))
			default:
				requireLoads(t, rules, example.text)
			}
		})
	}
}
