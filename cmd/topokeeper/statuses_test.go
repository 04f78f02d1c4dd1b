package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes/nodestest"
	"github.com/topokeeper/topokeeper/internal/query"
)

// nodeTranscripts runs scripts against nodestest.Samples. UPDATE=1 rewrites the expected output.
func nodeTranscripts(t *testing.T, dir string) {
	t.Helper()
	transcripts(t, dir, testscript.Params{UpdateScripts: os.Getenv("UPDATE") != "", Cmds: map[string]func(*testscript.TestScript, bool, []string){
		"agent": func(ts *testscript.TestScript, _ bool, args []string) {
			ts.Setenv("STATE", nodestest.Serve(t, query.StatusPath, nodestest.Samples[args[0]]()))
		},
		// status runs topokeeper and checks its exit status, which exec tells only from zero.
		"status": func(ts *testscript.TestScript, _ bool, args []string) {
			got := 0
			if exit, ok := errors.AsType[*exec.ExitError](ts.Exec("topokeeper", args[1:]...)); ok {
				got = exit.ExitCode()
			}
			if strconv.Itoa(got) != args[0] {
				ts.Fatalf("exit status %d, want %s", got, args[0])
			}
		},
	}})
}

func TestTopology(t *testing.T) { nodeTranscripts(t, "topology") }
func TestPods(t *testing.T)     { nodeTranscripts(t, "pods") }
func TestDoctor(t *testing.T)   { nodeTranscripts(t, "doctor") }

func TestACommandEndsOnASignalWhileItWaitsOnStandardInput(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no signals to send")
	}
	for name, signal := range map[string]os.Signal{"check -": os.Interrupt, "check --old - testdata/none.yaml": syscall.SIGTERM, "explain -f -": syscall.SIGTERM} {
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
