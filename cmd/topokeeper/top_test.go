package main

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes/nodestest"
	"github.com/topokeeper/topokeeper/internal/query"
)

func TestTop(t *testing.T) {
	transcripts(t, "top", testscript.Params{Setup: func(env *testscript.Env) error {
		report, err := os.ReadFile(env.WorkDir + "/report.json")
		if err == nil {
			env.Setenv("STATE", nodestest.Serve(t, query.LocalityPath, json.RawMessage(report)))
		}
		return err
	}})
}
