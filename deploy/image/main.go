// Command image wraps a static Linux program and CA certificates in a container image, without a container engine.
// The archive loads into containerd, Docker and Podman, and the same program always gives the same bytes.
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// These are the Dockerfile's too.
const (
	entrypoint   = "/usr/local/bin/topokeeper"
	certificates = "/etc/ssl/certs/ca-certificates.crt"
	user         = "65532:65532"
)

func main() {
	log.SetFlags(0)
	tag := flag.String("name", "", "the image's name and tag")
	out := flag.String("o", "", "the archive to write")
	oci := flag.Bool("oci", false, "write an OCI archive, which can hold several architectures")
	flag.Parse()
	if flag.NArg() == 0 || flag.NArg() > 1 && !*oci || *tag == "" || *out == "" {
		log.Fatal("usage: image -name NAME:TAG -o ARCHIVE ARCH=PROGRAM\n       image -name NAME:TAG -o ARCHIVE -oci ARCH=PROGRAM...")
	}
	if err := write(*out, *tag, *oci, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func write(out, tag string, oci bool, programs []string) error {
	ref, err := name.NewTag(tag)
	if err != nil {
		return fmt.Errorf("-name: %w", err)
	}
	var index v1.ImageIndex = empty.Index
	for _, argument := range programs {
		arch, program, _ := strings.Cut(argument, "=")
		image, err := imageOf(arch, program)
		if err != nil {
			return fmt.Errorf("%s: %w", argument, err)
		}
		if !oci {
			return tarball.WriteToFile(out, ref, image)
		}
		platform := &v1.Platform{OS: "linux", Architecture: arch}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return writeOCI(out, ref, index)
}

// imageOf leaves the layer uncompressed: a runtime would only unpack it, and a push compresses it.
func imageOf(arch, program string) (v1.Image, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	var layer bytes.Buffer
	if err := writeTar(&layer, map[string][]byte{entrypoint[1:]: content, certificates[1:]: mozillaRoots()}); err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{entrypoint}, Env: []string{"PATH=" + path.Dir(entrypoint)}, User: user},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer))
}

// mozillaRoots comes from a module and not from this machine, whose own CAs must not reach the image.
func mozillaRoots() (file []byte) {
	for root := range bundle.Roots() {
		// PEM cannot say that a root is trusted only for some certificates.
		if root.Constraint == nil {
			file = append(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return file
}

func writeOCI(out string, ref name.Tag, index v1.ImageIndex) error {
	dir, err := os.MkdirTemp("", "image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	names := map[string]string{"io.containerd.image.name": ref.String(), "org.opencontainers.image.ref.name": ref.TagStr()}
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: v1.Descriptor{Annotations: names}})); err != nil {
		return err
	}
	files := map[string][]byte{}
	err = fs.WalkDir(os.DirFS(dir), ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[file], err = fs.ReadFile(os.DirFS(dir), file)
		}
		return err
	})
	if err != nil {
		return err
	}
	archive, err := os.Create(out)
	if err != nil {
		return err
	}
	return errors.Join(writeTar(archive, files), archive.Close())
}

// writeTar leaves out times and owners, so that the same files give the same bytes.
func writeTar(to io.Writer, files map[string][]byte) error {
	archive := tar.NewWriter(to)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: file, Mode: 0o644, Size: int64(len(files[file]))}
		if file == entrypoint[1:] {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(files[file]); err != nil {
			return err
		}
	}
	return archive.Close()
}
