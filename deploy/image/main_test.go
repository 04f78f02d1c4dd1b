package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const tag = "localhost/topokeeper:dev"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func build(t *testing.T, oci bool, archs ...string) (archive string) {
	t.Helper()
	dir := t.TempDir()
	var programs []string
	for _, arch := range archs {
		if err := os.WriteFile(filepath.Join(dir, arch), []byte("the program for "+arch), 0o600); err != nil {
			t.Fatal(err)
		}
		programs = append(programs, arch+"="+filepath.Join(dir, arch))
	}
	archive = filepath.Join(dir, "image.tar")
	if err := write(archive, tag, oci, programs); err != nil {
		t.Fatal(err)
	}
	return archive
}

// unpack returns a directory with the archive's files, and each file's name and mode.
func unpack(t *testing.T, archive io.Reader) (dir string, listing []string) {
	t.Helper()
	dir = t.TempDir()
	for files := tar.NewReader(archive); ; {
		file, err := files.Next()
		if err == io.EOF {
			return dir, listing
		}
		to := filepath.Join(dir, must(file, err).Name)
		must(0, os.MkdirAll(filepath.Dir(to), 0o700))
		must(0, os.WriteFile(to, must(io.ReadAll(files)), 0o600))
		listing = append(listing, fmt.Sprintf("/%s %o", file.Name, file.Mode))
	}
}

func requireImage(t *testing.T, image v1.Image, arch string) (dir string) {
	t.Helper()
	if got := must(image.ConfigFile()).Platform().String(); got != "linux/"+arch {
		t.Errorf("the platform is %s, want linux/%s", got, arch)
	}
	dir, listing := unpack(t, mutate.Extract(image))
	if diff := cmp.Diff([]string{certificates + " 644", entrypoint + " 755"}, listing); diff != "" {
		t.Errorf("the files (-want +got):\n%s", diff)
	}
	if content := string(must(os.ReadFile(dir + entrypoint))); content != "the program for "+arch {
		t.Errorf("the image for %s holds %q", arch, content)
	}
	return dir
}

func TestImageIsTheDockerfiles(t *testing.T) {
	image := must(tarball.ImageFromPath(build(t, false, "arm64"), new(must(name.NewTag(tag)))))
	dir := requireImage(t, image, "arm64")

	var roots []string
	for block, rest := pem.Decode(must(os.ReadFile(dir + certificates))); block != nil; block, rest = pem.Decode(rest) {
		roots = append(roots, must(x509.ParseCertificate(block.Bytes)).Subject.CommonName)
	}
	for _, want := range []string{"ISRG Root X1", "Amazon Root CA 1", "GTS Root R1"} {
		if !slices.Contains(roots, want) {
			t.Errorf("%s is not among the image's %d roots", want, len(roots))
		}
	}

	config := must(image.ConfigFile()).Config
	_, want, _ := strings.Cut(string(must(os.ReadFile("../../Dockerfile"))), "FROM scratch\n")
	got := fmt.Sprintf("COPY --from=build %s %[1]s\nCOPY --from=build /topokeeper %s\nENV %s\nUSER %s\nENTRYPOINT %q\n",
		certificates, entrypoint, strings.Join(config.Env, " "), config.User, config.Entrypoint)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-Dockerfile +image):\n%s", diff)
	}
}

func TestOneArchiveHoldsBothArchitectures(t *testing.T) {
	dir, _ := unpack(t, bytes.NewReader(must(os.ReadFile(build(t, true, "amd64", "arm64")))))
	top := must(layout.ImageIndexFromPath(dir))
	named := must(top.IndexManifest()).Manifests
	if len(named) != 1 || named[0].Annotations["io.containerd.image.name"] != tag {
		t.Fatalf("the archive names %+v", named)
	}
	index := must(top.ImageIndex(named[0].Digest))
	var archs []string
	for _, manifest := range must(index.IndexManifest()).Manifests {
		archs = append(archs, manifest.Platform.Architecture)
		requireImage(t, must(index.Image(manifest.Digest)), manifest.Platform.Architecture)
	}
	if !slices.Equal(archs, []string{"amd64", "arm64"}) {
		t.Errorf("it holds %v", archs)
	}
}

func TestImageIsReproducible(t *testing.T) {
	for _, oci := range []bool{false, true} {
		if !bytes.Equal(must(os.ReadFile(build(t, oci, "amd64"))), must(os.ReadFile(build(t, oci, "amd64")))) {
			t.Errorf("with -oci=%v, two builds of one program differ", oci)
		}
	}
}
