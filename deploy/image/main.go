// Command image wraps one static Linux program in a container image, without a container engine.
// The archive loads into containerd, Docker and Podman, and the same program always gives the same bytes.
package main

import (
	"archive/tar"
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// These are the Dockerfile's too.
const (
	binDir = "/usr/local/bin"
	user   = "65532:65532"
)

func main() {
	log.SetFlags(0)
	tag := flag.String("name", "", "the image's name and tag")
	arch := flag.String("arch", runtime.GOARCH, "the program's architecture")
	out := flag.String("o", "", "the archive to write")
	flag.Parse()
	if flag.NArg() != 1 || *tag == "" || *out == "" {
		log.Fatal("usage: image -name NAME:TAG -o ARCHIVE [-arch ARCH] PROGRAM")
	}
	if err := write(*out, *tag, *arch, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func write(out, tag, arch, program string) error {
	ref, err := name.NewTag(tag)
	if err != nil {
		return fmt.Errorf("-name: %w", err)
	}
	content, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	entrypoint := path.Join(binDir, filepath.Base(program))
	layer, err := layerWith(entrypoint, content)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{entrypoint}, Env: []string{"PATH=" + binDir}, User: user},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	return tarball.WriteToFile(out, ref, image)
}

// layerWith leaves the layer uncompressed: a runtime would only unpack it, and a push compresses it.
func layerWith(file string, content []byte) (v1.Layer, error) {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	if err := archive.WriteHeader(&tar.Header{Name: file[1:], Mode: 0o755, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	if _, err := archive.Write(content); err != nil {
		return nil, err
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	return static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer), nil
}
