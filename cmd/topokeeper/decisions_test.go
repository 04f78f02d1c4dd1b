package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/topokeeper/topokeeper/policies"
)

func TestDecisions(t *testing.T) {
	transcripts(t, "decisions", testscript.Params{Cmds: map[string]func(*testscript.TestScript, bool, []string){
		"record":   recordDecisions,
		"awaitout": awaitOutput,
	}})
}

// recordDecisions is `record DIR FILE`: it adds the file's decisions to the log in DIR, as an agent would.
func recordDecisions(ts *testscript.TestScript, _ bool, args []string) {
	for decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(args[1]))); ; {
		var entry struct {
			policies.Decision
			Exclude  *policies.ExcludeInput
			Excluded policies.Exclusions
		}
		err := decoder.Decode(&entry)
		if errors.Is(err, io.EOF) {
			return
		}
		ts.Check(err)
		log := policies.OpenLog(policies.LogOptions{Dir: ts.MkAbs(args[0]), Node: "gpu-1", MaxAge: 100 * 365 * 24 * time.Hour})
		if entry.Exclude != nil {
			log.Note(policies.PathExclude, "", "", "", entry.Exclude, entry.Excluded)
		} else {
			log.Record(context.Background(), entry.Decision)
		}
		ts.Check(log.Close())
	}
}

// awaitOutput is `awaitout FILE TEXT`.
func awaitOutput(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); !strings.Contains(ts.ReadFile(args[0]), args[1]); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("%s never held %q", args[0], args[1])
		}
	}
}
