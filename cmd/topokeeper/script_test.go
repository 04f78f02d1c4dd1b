package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"topokeeper": main})
}

// transcripts runs the scripts in testdata/<dir>.
func transcripts(t *testing.T, dir string, params testscript.Params) {
	t.Helper()
	params.Dir = filepath.Join("testdata", dir)
	params.RequireExplicitExec = true
	testscript.Run(t, params)
}
