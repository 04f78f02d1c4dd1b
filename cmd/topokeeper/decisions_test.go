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

func TestParseSince(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for value, want := range map[string]string{
		"90m": "2026-03-10T09:30:00Z", "7d": "2026-03-03T11:00:00Z", "0.5d": "2026-03-09T23:00:00Z",
		"2026-03-01": "2026-02-28T23:00:00Z", "2026-03-01T09:00:00-05:00": "2026-03-01T14:00:00Z",
		"-1h": "", "-1d": "", "NaNd": "", "1e30d": "", "7": "", "": "", "01/02/2026": "",
	} {
		got := ""
		if since, err := parseSince(value, now); err == nil {
			got = since.UTC().Format(time.RFC3339)
		}
		if got != want {
			t.Errorf("parseSince(%q) = %q, want %q", value, got, want)
		}
	}
}

func FuzzParseSince(f *testing.F) {
	f.Add("106751d")
	f.Add("2h45m")
	now := time.Now()
	f.Fuzz(func(t *testing.T, value string) {
		if since, err := parseSince(value, now); err == nil && since.After(now) && !strings.Contains(value, "-") {
			t.Errorf("the age %q lies in the future: %v", value, since)
		}
	})
}
