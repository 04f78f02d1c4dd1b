//go:build integration

// Package chart tests what the Helm chart renders. It needs helm, kubectl and promtool.
package chart

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

const chartDir = "../../../deploy/helm/topokeeper"

// everything turns on each part that is off by default.
const everything = `
webhook: {enabled: true, judgeScale: true}
guard: {enabled: true, startupTaint: example.com/new}
opaConfig: {services: {logs: {url: "https://logs.example.com"}}}
podMonitor: {enabled: true}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
`

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// template returns both of helm's outputs.
func template(t *testing.T, release, values string) ([]byte, error) {
	t.Helper()
	need(t, "helm")
	cmd := exec.Command("helm", "template", release, chartDir, "--namespace", "numa", "--values", "-")
	cmd.Stdin = strings.NewReader(values)
	return cmd.CombinedOutput()
}

// objects holds YAML documents by "Kind/name".
type objects map[string][]byte

func render(t *testing.T, values string) objects {
	t.Helper()
	return renderAs(t, "topokeeper", values)
}

func renderAs(t *testing.T, release, values string) objects {
	t.Helper()
	out, err := template(t, release, values)
	if err != nil {
		t.Fatalf("helm template: %v\n%s", err, out)
	}
	return parse(t, out)
}

func parse(t *testing.T, out []byte) objects {
	t.Helper()
	rendered := objects{}
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(out))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rendered
		}
		var head metav1.PartialObjectMetadata
		if err := errors.Join(err, yaml.Unmarshal(document, &head)); err != nil {
			t.Fatal(err)
		}
		rendered[head.Kind+"/"+head.Name] = document
	}
}

// get decodes strictly, so that a misspelt, misplaced or repeated field fails the test.
func get[T any](t *testing.T, rendered objects, key string) T {
	t.Helper()
	var object T
	if rendered[key] == nil {
		t.Fatalf("the chart rendered no %s", key)
	}
	if err := yaml.UnmarshalStrict(rendered[key], &object); err != nil {
		t.Fatalf("%s: %v", key, err)
	}
	return object
}
