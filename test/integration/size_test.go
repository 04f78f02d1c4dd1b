//go:build integration

package integration

import (
	"bytes"
	"os"
	"testing"
)

// A template can call any method by name, so with one the linker keeps them all. The agent's memory target rests on its absence.
func TestProgramExecutesNoTemplate(t *testing.T) {
	program, err := os.ReadFile(binary)
	must(t, err)
	if !bytes.Contains(program, []byte("\x00main.rootCommand\x00")) {
		t.Fatal("the program's table of functions cannot be searched")
	}
	if bytes.Contains(program, []byte("\x00text/template.(*state).evalField\x00")) {
		t.Error("the program executes a template; find its caller with go build -tags grpcnotrace -ldflags=-dumpdep ./cmd/topokeeper")
	}
}
