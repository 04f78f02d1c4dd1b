//go:build integration && linux

// Package install tests each way in which the program is shipped: `go install`, the Dockerfile and `make dist`.
package install

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	module = "github.com/topokeeper/topokeeper"
	tag    = "v0.99.0"
)

// checkout is absolute, as the tests work in directories of their own.
var checkout, _ = filepath.Abs("../../..")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// The module holds only what would be committed, and the Makefile has no part in the build.
func TestGoInstall(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	origin := filepath.Join(dir, "origin.git")
	for key, value := range map[string]string{
		// Git may reach local files only, and finds the module's address among them.
		"GIT_ALLOW_PROTOCOL": "file",
		"GIT_CONFIG_GLOBAL":  filepath.Join(dir, "gitconfig"),
		"GONOPROXY":          module,
		"GOSUMDB":            "off",
		// A module cache of its own keeps the made-up version out of the real one, which serves the rest.
		"GOPROXY":    "file://" + run(t, "go", "env", "GOMODCACHE") + "/cache/download," + run(t, "go", "env", "GOPROXY"),
		"GOMODCACHE": filepath.Join(dir, "modules"),
		"GOFLAGS":    run(t, "go", "env", "GOFLAGS") + " -modcacherw",
		"GOBIN":      dir,
	} {
		t.Setenv(key, value)
	}
	run(t, "git", "config", "--global", "url.file://"+origin+".insteadOf", "https://"+module)
	run(t, "git", "config", "--global", "user.name", "test")
	run(t, "git", "config", "--global", "user.email", "test@example.com")
	run(t, "git", "init", "--bare", origin)
	for _, args := range []string{"add --all", "commit --message snapshot", "tag " + tag} {
		run(t, "git", append([]string{"--git-dir", origin, "--work-tree", checkout}, strings.Fields(args)...)...)
	}

	run(t, "go", "install", module+"/cmd/topokeeper@"+tag)
	requireWorks(t)
}

// requireWorks runs the topokeeper of the working directory, which is outside the checkout.
func requireWorks(t *testing.T) {
	t.Helper()
	if got := run(t, "./topokeeper", "version"); !strings.HasPrefix(got, "topokeeper "+tag+" ") {
		t.Errorf("version printed %q, want %s", got, tag)
	}
	if got := run(t, "./topokeeper", "policy", "list"); !strings.Contains(got, "tas-exclusive-mode") {
		t.Errorf("the built-in rules are missing:\n%s", got)
	}
	// With no cluster, kubelet or runtime, the agent prints this machine's own zones.
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("NODE_ADDRESS", "")
	got := run(t, "./topokeeper", "agent", "--oneshot", "--no-publish", "-o=yaml", "--state-dir=state", "--listen=127.0.0.1:0", "--ebpf=false",
		"--podresources-socket="+filepath.Join(t.TempDir(), "none.sock"), "--kubelet-state-dir=", "--nri-socket=", "--cri-socket=")
	if !strings.Contains(got, "NodeResourceTopology") || !strings.Contains(got, "node-0") {
		t.Errorf("the agent printed no zones:\n%s", got)
	}
}
