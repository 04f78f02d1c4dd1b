//go:build integration && linux

package install

import (
	"os"
	"os/exec"
	"path"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// Only this machine's platform is built, as each other one compiles every dependency again.
func TestDist(t *testing.T) {
	if _, err := exec.LookPath("helm"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	const repository = "registry.example.com/topokeeper"
	dist := t.TempDir()
	run(t, "make", "-C", checkout, "dist", "DIST="+dist, "VERSION="+tag, "REPOSITORY="+repository, "PLATFORMS=linux/"+runtime.GOARCH)
	t.Chdir(dist + "/release")
	if checked := run(t, "sha256sum", "--check", "SHA256SUMS"); strings.Count(checked, ": OK") != 4 {
		t.Errorf("want sums of the archive, the image, the chart and the manifest:\n%s", checked)
	}

	image := repository + ":" + tag
	if rendered := run(t, "helm", "template", "topokeeper-"+tag[1:]+".tgz"); !strings.Contains(rendered, `image: "`+image+`"`) {
		t.Errorf("the packaged chart does not run %s:\n%s", image, rendered)
	}
	if index := run(t, "tar", "-xOf", "topokeeper_"+tag+"_image.tar", "index.json"); !strings.Contains(index, `"`+image+`"`) {
		t.Errorf("the image archive does not hold %s:\n%s", image, index)
	}

	// Install the CLI as krew would.
	var manifest struct {
		Spec struct {
			Version   string
			Platforms []struct {
				Selector         struct{ MatchLabels map[string]string }
				URI, SHA256, Bin string
			}
		}
	}
	text, err := os.ReadFile("topokeeper.yaml")
	must(t, err)
	must(t, yaml.Unmarshal(text, &manifest))
	if spec := manifest.Spec; spec.Version != tag || len(spec.Platforms) != 1 || spec.Platforms[0].Selector.MatchLabels["arch"] != runtime.GOARCH {
		t.Fatalf("the krew manifest is:\n%s", text)
	}
	platform, installed := manifest.Spec.Platforms[0], t.TempDir()
	if sum := strings.Fields(run(t, "sha256sum", path.Base(platform.URI)))[0]; sum != platform.SHA256 {
		t.Errorf("the archive's sum is %s, and the manifest has %s", sum, platform.SHA256)
	}
	run(t, "tar", "-xf", path.Base(platform.URI), "-C", installed, "LICENSE", platform.Bin)
	t.Chdir(installed)
	requireWorks(t)
}
