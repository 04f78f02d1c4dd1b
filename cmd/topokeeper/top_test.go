package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/policies"
)

// serveLocality answers with report on a socket in the directory that it returns.
func serveLocality(t *testing.T, report []byte) string {
	// A socket's path must be short, which a test's own directory may not be.
	dir, err := os.MkdirTemp("", "top")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	routes := map[string]func(context.Context) (any, error){
		query.LocalityPath: func(context.Context) (any, error) { return json.RawMessage(report), nil },
	}
	failed := make(chan error, 1)
	go func() { failed <- query.Serve(t.Context(), query.Server{StateDir: dir, Routes: routes}) }()
	for query.Ask[any](t.Context(), []query.Peer{query.Local(dir)}, query.LocalityPath)[0].Err != nil {
		select {
		case err := <-failed:
			t.Fatal(err)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return dir
}

func TestTop(t *testing.T) {
	transcripts(t, "top", testscript.Params{Setup: func(env *testscript.Env) error {
		report, err := os.ReadFile(env.WorkDir + "/report.json")
		if err == nil {
			env.Setenv("STATE", serveLocality(t, report))
		}
		return err
	}})
}

func TestTopFitsTheTerminal(t *testing.T) {
	report := query.LocalityReport{EBPF: query.Source{OK: true}, Zones: []query.ZoneUsage{{Name: "node-0"}, {Name: "node-1"}, {Name: "node-2"}, {Name: "node-3"}}}
	for i := range 50 {
		shares := map[string]float64{"node-3": 1}
		report.Containers = append(report.Containers, query.ContainerUsage{Name: "c", Locality: &policies.Locality{CPU: shares, Memory: shares, Estimate: new(1 - float64(i)/100)}})
	}
	view := newTopView([]query.Answer[query.LocalityReport]{{Node: "a", Value: report}, {Node: "b", Err: errors.New("down\x1b[2J")}}, "")
	for width := 1; width < 120; width += 7 {
		for height := 1; height < 60; height += 4 {
			lines := view.screen(width, height)
			for _, line := range lines {
				if len(lines) > height || utf8.RuneCountInString(line) > width || strings.Contains(line, "\x1b") {
					t.Fatalf("on %dx%d:\n%q", width, height, lines)
				}
			}
		}
	}
	const want = `NODE  CONTAINER  LOCAL  CORES  CPU BY ZONE      MEMORY  MEMORY BY ZONE   MOVES
a     c          51%    -      ··· ··· ··· ███  -       ··· ··· ··· ███  -
a     c          52%    -      ··· ··· ··· ███  -       ··· ··· ··· ███  -
b: down\x1b[2J
2 of 50 containers, worst locality first; q quits`
	if got := strings.Join(view.screen(80, 5), "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
