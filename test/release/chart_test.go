//go:build integration && linux

package release

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

const chartDir = repoRoot + "/deploy/helm/topokeeper"

func TestChartValues(t *testing.T) {
	today := facts{}
	var allowed schema
	must(t, json.Unmarshal(readFile(t, chartDir+"/values.schema.json"), &allowed))
	allowed.walk("", func(path string, field *schema) {
		for _, choice := range field.Enum {
			today.Insert(fmt.Sprintf("%s can be %v", path[1:], choice))
		}
	})
	var walk func(path string, value any)
	walk = func(path string, value any) {
		members, _ := value.(map[string]any)
		for key, member := range members {
			walk(path+"."+key, member)
		}
		if len(members) == 0 {
			text, err := json.Marshal(value)
			must(t, err)
			today.Insert(fmt.Sprintf("%s defaults to %s", path[1:], text))
		}
	}
	var defaults any
	must(t, yaml.Unmarshal(readFile(t, chartDir+"/values.yaml"), &defaults))
	walk("", defaults)
	requireReleased(t, "values.txt", today)
}

// generated matches the certificates and keys that each rendering makes anew.
var generated = regexp.MustCompile(`LS0tLS1CRUdJTi[\w+/=]+`)

// `helm upgrade --reuse-values` replaces the new chart's values.yaml with the old one's,
// so each value that was added since must take its default when it is absent.
func TestReuseValues(t *testing.T) {
	if *record != "" {
		writeFile(t, filepath.Join(released, *record, "values.yaml"), readFile(t, chartDir+"/values.yaml"))
	}
	render := func(t *testing.T, chart, values string) string {
		t.Helper()
		out, err := exec.Command("helm", "template", "topokeeper", chart, "--set", values).CombinedOutput()
		if err != nil {
			t.Fatalf("helm template --set %s: %v\n%s", values, err, out)
		}
		return generated.ReplaceAllString(string(out), "")
	}
	eachRelease(t, "values.yaml", func(t *testing.T, file string) {
		chart := t.TempDir()
		must(t, os.CopyFS(chart, os.DirFS(chartDir)))
		writeFile(t, filepath.Join(chart, "values.yaml"), readFile(t, file))
		for _, values := range []string{
			"publish=true",
			"guard.enabled=true",
			"guard.enabled=true,guard.mode=dryrun,guard.certManager.enabled=true,agent.ownNodeOnly=false",
			"platform=openshift,kubelet.dir=/data/kubelet",
			"webhook.enabled=true,podMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true",
		} {
			if diff := cmp.Diff(render(t, chartDir, values), render(t, chart, values)); diff != "" {
				t.Errorf("with %s (-today's values.yaml +the release's):\n%s", values, diff)
			}
		}
	})
}
