package deploy

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	// The module's own CRD is the reference.
	_ "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"sigs.k8s.io/yaml"
)

const chartFiles = "helm/topokeeper/files/"

func readYAML(t *testing.T, file string) (value map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(readText(t, file)), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestCRDDiffersFromUpstreamsOnlyInProse(t *testing.T) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/k8stopologyawareschedwg/noderesourcetopology-api").Output()
	if err != nil {
		t.Fatal(err)
	}
	upstream := readYAML(t, filepath.Join(strings.TrimSpace(string(dir)), "manifests", "crd.yaml"))
	ours := readYAML(t, chartFiles+"noderesourcetopologies.yaml")
	prose := cmpopts.IgnoreMapEntries(func(key string, _ any) bool { return key == "description" })
	if diff := cmp.Diff(upstream["spec"], ours["spec"], prose); diff != "" {
		t.Errorf("(-upstream +ours):\n%s", diff)
	}
}
