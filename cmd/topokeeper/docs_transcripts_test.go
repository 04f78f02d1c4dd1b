package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// The transcripts are held to the commands' output, and the docs here to the transcripts.
func TestDocsShowRealOutput(t *testing.T) {
	for _, tc := range []struct{ page, script, file string }{
		{"README.md", "topology/picture.txtar", "gpu.txt"},
		{"README.md", "explain/gpus.txtar", "split.txt"},
		{"docs/explain.md", "explain/gpus.txtar", "split.txt"},
		{"docs/topology.md", "topology/picture.txtar", "gpu.txt"},
		{"docs/topology.md", "pods/verdicts.txtar", "gpu.txt"},
	} {
		page, err := os.ReadFile(filepath.Join("..", "..", tc.page))
		if err != nil {
			t.Fatal(err)
		}
		archive, err := txtar.ParseFile(filepath.Join("testdata", tc.script))
		if err != nil {
			t.Fatal(err)
		}
		i := slices.IndexFunc(archive.Files, func(f txtar.File) bool { return f.Name == tc.file && len(f.Data) > 0 })
		if i < 0 {
			t.Fatalf("%s has no %s", tc.script, tc.file)
		}
		if want := string(archive.Files[i].Data); !strings.Contains(string(page), want+"```") {
			t.Errorf("%s is stale; it should have a code block that ends with:\n%s", tc.page, want)
		}
	}
}
