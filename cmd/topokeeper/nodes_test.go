package main

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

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
