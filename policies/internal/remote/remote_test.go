package remote

import (
	"bufio"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
)

func optionsFor(t *testing.T, config string) Options {
	t.Helper()
	file := filepath.Join(t.TempDir(), "opa.yaml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	compiler, data := ast.MustCompileModules(nil), inmem.New()
	return Options{File: file, Logger: slog.New(slog.DiscardHandler), Policy: func() (*ast.Compiler, storage.Store) { return compiler, data }}
}

func TestABlockedConsoleDropsEventsAndBlocksNobody(t *testing.T) {
	var dropped atomic.Int32
	reader, writer := io.Pipe()
	options := optionsFor(t, "decision_logs: {console: true}")
	options.Console, options.Dropped = writer, func() { dropped.Add(1) }
	c, err := New(options)
	if err == nil {
		err = c.Start(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	defer reader.Close()
	for range queueLength + 11 {
		c.Export(Event{DecisionID: "1", Input: json.RawMessage(`{"at": "node"}`)})
	}
	// The sender holds one event, unless it has yet to wake.
	if got := dropped.Load(); got != 10 && got != 11 {
		t.Errorf("dropped %d events", got)
	}
	var event struct {
		ID    string `json:"decision_id"`
		Input struct{ At string }
	}
	if err := json.NewDecoder(bufio.NewReader(reader)).Decode(&event); err != nil || event.ID != "1" || event.Input.At != "node" {
		t.Errorf("the console got %+v, %v", event, err)
	}
}

func TestTheLogBufferIsBounded(t *testing.T) {
	for reporting, want := range map[string]string{
		"null":                          `{"buffer_size_limit_bytes":4194304}`,
		"{buffer_size_limit_bytes: 9}":  `{"buffer_size_limit_bytes":9}`,
		"{buffer_type: event}":          `{"buffer_size_limit_events":1000,"buffer_type":"event"}`,
		"{max_decisions_per_second: 5}": `{"buffer_size_limit_events":1000,"buffer_type":"event","max_decisions_per_second":5}`,
	} {
		config, err := (&Client{options: optionsFor(t, "decision_logs: {reporting: "+reporting+"}")}).readConfig()
		got, _ := json.Marshal(config)
		if diff := cmp.Diff(`{"decision_logs":{"reporting":`+want+`}}`, string(got)); err != nil || diff != "" {
			t.Errorf("%s: error %v, (-want +got):\n%s", reporting, err, diff)
		}
	}
}
