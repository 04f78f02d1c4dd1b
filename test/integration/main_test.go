//go:build integration

// Package integration runs the real binary against a real kube-apiserver and a simulated node.
package integration

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
)

var (
	// api is shared by all tests, and has the CRD. Tests keep to names of their own.
	api *apiserver.Server
	// binary is the path of topokeeper.
	binary string
)

func TestMain(m *testing.M) {
	code, err := runAll(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runAll(m *testing.M) (int, error) {
	dir, err := os.MkdirTemp("", "integration")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	if binary, err = process.Build(dir); err != nil {
		return 0, err
	}
	if api, err = apiserver.Start(context.Background()); err != nil {
		return 0, err
	}
	defer api.Close()
	if err := api.InstallCRD(context.Background()); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until check passes. The limit only ends a test that has failed: speed is for the benchmarks.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("%s: %v", what, err)
		}
		time.Sleep(25 * time.Millisecond)
	}
}
