//go:build integration

package chart

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestKustomizeComponentsGiveTheChartsObjects(t *testing.T) {
	need(t, "kubectl")
	out, err := exec.Command("kubectl", "kustomize", "testdata/overlay").CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl kustomize: %v\n%s", err, out)
	}
	if strings.Contains(string(out), "localhost/topokeeper") {
		t.Error("the overlay's image does not reach every pod")
	}
	want := render(t, `
webhook: {enabled: true, certManager: {enabled: true}}
guard: {enabled: true, certManager: {enabled: true}}
podMonitor: {enabled: true}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
cleanup: {enabled: false}`)
	want["Namespace/topokeeper"] = nil
	if diff := cmp.Diff(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(parse(t, out)))); diff != "" {
		t.Errorf("(-chart +kustomize):\n%s", diff)
	}
}
