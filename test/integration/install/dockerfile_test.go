//go:build integration && linux

package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The Go base image is a stand-in: a shell and CA certificates, with this machine's toolchain and caches mounted.
func TestDockerfile(t *testing.T) {
	if _, err := exec.LookPath("buildah"); (err != nil || os.Getuid() != 0) && os.Getenv("CI") == "" {
		t.Skip("needs root, buildah and a static /bin/busybox")
	}
	dir := t.TempDir()
	t.Setenv("BUILDAH_ISOLATION", "chroot")
	buildah := func(args ...string) string {
		t.Helper()
		storage := []string{"--storage-driver=vfs", "--root=" + filepath.Join(dir, "storage"), "--runroot=" + filepath.Join(dir, "run")}
		return run(t, "buildah", slices.Concat(storage, args)...)
	}
	const certificates = "/etc/ssl/certs/ca-certificates.crt"

	run(t, "go", "mod", "download", "-C", checkout)
	base := buildah("from", "scratch")
	buildah("copy", base, "/bin/busybox", "/bin/sh")
	buildah("copy", base, certificates, certificates)
	buildah("copy", base, t.TempDir(), "/tmp")
	buildah("config", "--env=PATH=/go/bin:/bin", "--env=GOPROXY=off", "--env=GOMODCACHE=/modules", "--env=GOCACHE=/cache", base)
	buildah("commit", "--disable-compression", base, "localhost/go:stand-in")
	buildah("build", "--pull-never", "--tag=localhost/topokeeper:built", "--build-arg=GO_IMAGE=localhost/go:stand-in", "--build-arg=VERSION="+tag,
		"--volume="+run(t, "go", "env", "GOROOT")+":/go:ro",
		"--volume="+run(t, "go", "env", "GOMODCACHE")+":/modules",
		"--volume="+run(t, "go", "env", "GOCACHE")+":/cache",
		checkout)

	container := buildah("from", "--pull-never", "localhost/topokeeper:built")
	if got := buildah("run", container, "--", "topokeeper", "version"); !strings.HasPrefix(got, "topokeeper "+tag+" ") {
		t.Errorf("version printed %q, want %s", got, tag)
	}
	if got := buildah("run", container, "--", "topokeeper", "policy", "list"); !strings.Contains(got, "tas-exclusive-mode") {
		t.Errorf("the built-in rules are missing:\n%s", got)
	}
	_, err := os.Stat(buildah("mount", container) + certificates)
	must(t, err)
}
