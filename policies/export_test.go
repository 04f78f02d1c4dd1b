package policies

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

func TestExportMasksAndDrops(t *testing.T) {
	example, err := os.ReadFile("examples/quiet-decision-log/quiet_decision_log.rego")
	if err != nil {
		t.Fatal(err)
	}
	p := newControlPlane(t)
	// The bundle arrives after the local masks were loaded, and adds one from its data.
	p.publish(t, bundleOf("/input/pod/uid", "package system.log\nmask contains data.site.word"), "")
	e := mustStartPolicy(t, p.options(t, policyTree{"log.rego": string(example)}, siteBundle+"decision_logs: {service: s}"))
	awaitPolicy(t, "the bundle", func() bool { return e.State().Ready })
	for _, action := range []string{"allow", "deny"} {
		e.Export(Event{
			DecisionID: action, Path: PathRules, Revision: "r1", Bundles: e.LogPolicy().Bundles, Timestamp: time.Unix(0, 0).UTC(),
			Labels: map[string]string{"at": "node"}, Erased: []string{"/input/object/data"},
			Input:  json.RawMessage(`{"pod": {"name": "p", "uid": "1", "annotations": {"a/b": "secret", "kueue.x-k8s.io/workload": "w"}}}`),
			Result: json.RawMessage(`{"action": "` + action + `"}`),
		})
	}
	e.Close()

	var want []map[string]any
	if err := json.Unmarshal([]byte(`[{
		"decision_id": "deny", "path": "topokeeper/rules", "revision": "r1", "timestamp": "1970-01-01T00:00:00Z",
		"input": {"pod": {"name": "p", "annotations": {"kueue.x-k8s.io/workload": "w"}}}, "result": {"action": "deny"},
		"erased": ["/input/pod/uid"], "masked": ["/input/pod/annotations"],
		"bundles": {"site": {"revision": "/input/pod/uid"}}, "custom": {"labels": {"at": "node"}, "erased": ["/input/object/data"]}
	}]`), &want); err != nil {
		t.Fatal(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, event := range p.events {
		delete(event, "labels")
	}
	if diff := cmp.Diff(want, p.events); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestExportAfterCloseIsCounted(t *testing.T) {
	e := mustStartPolicy(t, newControlPlane(t).options(t, nil, "decision_logs: {service: s}"))
	e.Close()
	e.Export(Event{})
	if got := testutil.ToFloat64(e.metrics.exportsDropped); got != 1 {
		t.Errorf("counted %v dropped events, want 1", got)
	}
}

// shipping runs an engine and its log as a daemon does, until stop is called.
func shipping(t *testing.T, options Options) (e *Engine, log *Log, stop func()) {
	e = mustStartPolicy(t, options)
	log = OpenLog(LogOptions{Dir: options.StateDir, Export: e.Export, Shipped: true, Policy: e.LogPolicy, Logger: slog.New(slog.DiscardHandler)})
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { log.Ship(ctx, e.Sink()) })
	stop = func() {
		_ = log.Close()
		cancel()
		running.Wait()
		_ = e.Close()
	}
	t.Cleanup(stop)
	return e, log, stop
}

func denial(id string) Decision {
	return Decision{ID: id, Input: alignedInput(), Result: Result{Action: Deny}}
}

func (p *controlPlane) received() (ids []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, event := range p.events {
		ids = append(ids, fmt.Sprint(event["decision_id"]))
	}
	return ids
}

func TestASinkThatWasDownGetsEverythingInOrder(t *testing.T) {
	p := newControlPlane(t)
	rules := "package system.log\nmask contains \"/input/pod/uid\"\ndrop if input.decision_id == \"dropped\""
	options := p.options(t, policyTree{"log.rego": rules}, "decision_logs: {service: s, reporting: {upload_size_limit_bytes: 900}}")
	// The first release exported from memory, and marked nothing in the log.
	old := OpenLog(LogOptions{Dir: options.StateDir})
	old.Record(t.Context(), denial("from the first release"))
	_ = old.Close()

	var want []string
	for restart, busy := range []int{1000, 1000, 0, 0} {
		p.mu.Lock()
		p.busy = busy
		p.mu.Unlock()
		_, log, stop := shipping(t, options)
		log.Record(t.Context(), denial("dropped"))
		log.Note(decisionlog.PathHoldings, "", "", "", nil, "never exported")
		for i := range 20 {
			want = append(want, fmt.Sprintf("%d-%x", restart, sha256.Sum256([]byte{byte(i)})))
			log.Record(t.Context(), denial(want[len(want)-1]))
		}
		stop()
	}
	// Delivery is at least once: a batch that is under way at a stop is sent again.
	var first []string
	for _, id := range p.received() {
		if !slices.Contains(first, id) {
			first = append(first, id)
		}
	}
	if diff := cmp.Diff(want, first); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if sent := fmt.Sprint(p.events); strings.Contains(sent, "uid:") || !strings.Contains(sent, "trainer") {
		t.Errorf("the mask was not applied: %.500s", sent)
	}
}

func TestAGreedyMaskLosesItsEventAlone(t *testing.T) {
	p := newControlPlane(t)
	rules := "package system.log\nmask contains \"/input\" if { input.decision_id == \"greedy\"; count(numbers.range(1, 100000000)) > 0 }"
	e, log, _ := shipping(t, p.options(t, policyTree{"log.rego": rules}, "decision_logs: {service: s, reporting: {trigger: immediate}}"))
	log.Record(t.Context(), denial("greedy"))
	log.Record(t.Context(), denial("next"))
	awaitPolicy(t, "an upload", func() bool { return len(p.received()) > 0 })
	if got, dropped := p.received(), testutil.ToFloat64(e.metrics.exportsDropped); got[0] != "next" || dropped != 1 {
		t.Errorf("the sink got %q, and %v were dropped", got, dropped)
	}
}
