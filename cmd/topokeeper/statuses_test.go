package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/doctor"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes/nodestest"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
)

// nodeTranscripts runs scripts against nodestest.Samples. UPDATE=1 rewrites the expected output.
func nodeTranscripts(t *testing.T, dir string) {
	t.Helper()
	transcripts(t, dir, testscript.Params{UpdateScripts: os.Getenv("UPDATE") != "", Cmds: map[string]func(*testscript.TestScript, bool, []string){
		"agent": func(ts *testscript.TestScript, _ bool, args []string) {
			// A socket's path must be short, which a script's own directory may not be.
			state, err := os.MkdirTemp("", "state")
			ts.Check(err)
			ctx, stop := context.WithCancel(context.Background())
			ts.Defer(func() { stop(); _ = os.RemoveAll(state) })
			status, failed := nodestest.Samples[args[0]](), make(chan error, 1)
			routes := map[string]func(context.Context) (any, error){query.StatusPath: func(context.Context) (any, error) { return status, nil }}
			go func() { failed <- query.Serve(ctx, query.Server{StateDir: state, Routes: routes}) }()
			for client.Ask[any](ctx, []client.Peer{client.Local(state)}, query.StatusPath)[0].Err != nil {
				select {
				case err := <-failed:
					ts.Fatalf("serving: %v", err)
				case <-time.After(5 * time.Millisecond):
				}
			}
			ts.Setenv("STATE", state)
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

func TestManyNodes(t *testing.T) {
	var nodes []nodeTopology
	var findings []doctor.Finding
	for _, status := range nodestest.Many() {
		nodes = append(nodes, nodeTopology{Ledger: status.Ledger, Largest: status.Ledger.Largest()})
		findings = append(findings, (&doctor.Node{Name: status.Ledger.Node, Status: status}).Check(time.Now())...)
	}
	var got strings.Builder
	if err := errors.Join(printTable(&got, topologyRows(nodes)), printDiagnosis(&got, findings)); err != nil {
		t.Fatal(err)
	}
	nodestest.Golden(t, "testdata/many-nodes.txt", got.String())
}
