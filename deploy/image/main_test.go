package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func build(t *testing.T) (archive string) {
	t.Helper()
	dir := t.TempDir()
	archive, program := filepath.Join(dir, "image.tar"), filepath.Join(dir, "topokeeper")
	if err := os.WriteFile(program, []byte("the program"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := write(archive, "localhost/topokeeper:dev", "arm64", program); err != nil {
		t.Fatal(err)
	}
	return archive
}

func TestImageIsTheDockerfiles(t *testing.T) {
	image := must(tarball.ImageFromPath(build(t), new(must(name.NewTag("localhost/topokeeper:dev")))))
	config := must(image.ConfigFile())
	if got := config.Platform().String(); got != "linux/arm64" {
		t.Errorf("the platform is %s", got)
	}
	files := tar.NewReader(mutate.Extract(image))
	file := must(files.Next())
	if content := string(must(io.ReadAll(files))); content != "the program" || file.Mode != 0o755 {
		t.Errorf("%s has mode %o and holds %q", file.Name, file.Mode, content)
	}
	if extra, err := files.Next(); err == nil {
		t.Errorf("the image also holds %s", extra.Name)
	}

	_, want, _ := strings.Cut(string(must(os.ReadFile("../../Dockerfile"))), "FROM scratch\n")
	got := fmt.Sprintf("COPY --from=build /topokeeper /%s\nENV %s\nUSER %s\nENTRYPOINT %q\n",
		file.Name, strings.Join(config.Config.Env, " "), config.Config.User, config.Config.Entrypoint)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-Dockerfile +image):\n%s", diff)
	}
}

func TestImageIsReproducible(t *testing.T) {
	if !bytes.Equal(must(os.ReadFile(build(t))), must(os.ReadFile(build(t)))) {
		t.Error("two builds of one program differ")
	}
}
