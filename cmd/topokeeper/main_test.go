package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func TestEveryCommandHasKubectlsFlags(t *testing.T) {
	companions := map[string][]string{"kubeconfig": {"context", "as", "as-group", "request-timeout"}, "output": {"no-headers"}, "namespace": {"all-namespaces"}}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		for flag, others := range companions {
			// In explain, -n says where one object is, and is no filter.
			if cmd.Flag(flag) == nil || slices.Contains(servers, cmd.Name()) || cmd.Name() == "explain" && flag == "namespace" {
				continue
			}
			for _, other := range others {
				if cmd.Flag(other) == nil {
					t.Errorf("%s has --%s and lacks --%s", cmd.CommandPath(), flag, other)
				}
			}
		}
		if format := cmd.Flag("output"); format != nil && format.Value.Set("wide") != nil {
			t.Errorf("%s lacks -o wide", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(rootCommand())
}

func TestACommandEndsOnASignalWhileItWaitsOnStandardInput(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no signals to send")
	}
	for name, signal := range map[string]os.Signal{
		"check -":                          os.Interrupt,
		"check --old - testdata/none.yaml": syscall.SIGTERM,
		"explain -f -":                     syscall.SIGTERM,
		"capacity -f -":                    os.Interrupt,
		"policy eval --input -":            os.Interrupt,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			cmd := exec.CommandContext(ctx, "topokeeper", strings.Fields(name)...)
			stdin, err := cmd.StdinPipe()
			if err := errors.Join(err, cmd.Start()); err != nil {
				t.Fatal(err)
			}
			// This is more than a pipe holds, so the write returns only once the command is reading.
			_, err = stdin.Write(bytes.Repeat([]byte("# more to come\n"), 20_000))
			if err := errors.Join(err, cmd.Process.Signal(signal)); err != nil {
				t.Fatal(err)
			}
			if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 2 {
				t.Errorf("it ended with %v, want status 2", err)
			}
		})
	}
}
