package decisionlog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/topokeeper/topokeeper/policies/decisionlog/internal/store"
	"github.com/topokeeper/topokeeper/policies/input"
)

const century = 100 * 365 * 24 * time.Hour

func openTestLog(t testing.TB, o Options) *Log {
	t.Helper()
	if o.Dir == "" {
		o.Dir = t.TempDir()
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	l := Open(o)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func podDecision(id, pod string, action input.Action) input.Decision {
	d := input.Decision{
		ID: id, Time: time.Now(), Revision: "r1", Result: input.Result{Action: action},
		Input: &input.Input{At: input.AtNode, Pod: &input.Pod{Namespace: "ml", Name: pod}, Container: &input.Container{Name: "main"}},
	}
	if action != input.Allow {
		d.Result.Findings = []input.Finding{{Rule: "zones", Action: action, Message: "no"}}
	}
	return d
}

func padded(d input.Decision, bytes int) input.Decision {
	d.Input.Pod.Annotations = map[string]string{"padding": strings.Repeat("x", bytes)}
	return d
}

// loggedIDs pages through all matches, oldest first.
func loggedIDs(t testing.TB, dir string, f Filter) (ids []string) {
	t.Helper()
	for f.Oldest = true; ; {
		page, err := Read(context.Background(), dir, f)
		if err != nil {
			t.Fatal(err)
		}
		for _, event := range page.Events {
			ids = append(ids, event.DecisionID)
		}
		if f.After = page.Next; page.Next == 0 {
			return ids
		}
	}
}

func expectLogged(t *testing.T, dir string, f Filter, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, loggedIDs(t, dir, f)); diff != "" {
		t.Errorf("events for %+v (-want +got):\n%s", f, diff)
	}
}

func awaitLog(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}

func lostEvents(l *Log, reason string) int {
	return int(testutil.ToFloat64(l.metrics.lost.WithLabelValues(reason)))
}

func directoryBytes(t testing.TB, dir string) (size int64) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

// runSQL changes the store as another program would, on a connection that lasts until it is closed.
func runSQL(t *testing.T, dir, statement string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(dir, store.File)+"?_pragma=busy_timeout(60000)")
	if err == nil {
		t.Cleanup(func() { _ = db.Close() })
		_, err = db.Exec(statement)
	}
	if err != nil {
		t.Fatal(err)
	}
	return db
}

func TestLogStoresWhatItExports(t *testing.T) {
	var exported []Event
	dir := filepath.Join(t.TempDir(), "state ?#%20")
	l := openTestLog(t, Options{Dir: dir, Node: "gpu-1", MaxAge: century, Export: func(e Event) { exported = append(exported, e) }})
	at := time.Date(2026, 3, 1, 10, 0, 0, 5, time.UTC)
	secret := map[string]any{"kind": "Secret", "metadata": map[string]any{"namespace": "ml", "name": "key"}, "data": "hunter2"}
	l.Record(t.Context(), input.Decision{ID: "a", Time: at, Revision: "r1", Input: &input.Input{At: input.AtWebhook, Object: secret, OldObject: secret}, Result: input.Result{Action: input.Deny}})

	const kept = `{"kind":"Secret","metadata":{"name":"key","namespace":"ml"}}`
	want := []Event{{
		DecisionID: "a", Timestamp: at, Path: PathRules, Revision: "r1",
		Labels: map[string]string{"node": "gpu-1", "at": "webhook", "namespace": "ml", "name": "key"},
		Input:  json.RawMessage(`{"at":"webhook","object":` + kept + `,"oldObject":` + kept + `}`),
		Result: json.RawMessage(`{"action":"deny"}`), Erased: []string{"/input/object/data", "/input/oldObject/data"},
	}}
	page, err := l.Query(t.Context(), Filter{})
	if diff := cmp.Diff([]any{want, want, nil}, []any{page.Events, exported, err}); diff != "" {
		t.Errorf("stored, exported and error (-want +got):\n%s", diff)
	}
	for _, suffix := range []string{"", "-wal"} {
		if info, err := os.Stat(filepath.Join(dir, store.File+suffix)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s%s is %v, %v; want mode 0600", store.File, suffix, info, err)
		}
	}
}

func TestLogFiltersAgreeWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	l, start := openTestLog(t, Options{}), time.Now().Truncate(time.Second)
	var all []input.Decision
	for i := range 200 {
		d := podDecision(strconv.Itoa(i), pick("a", "ab", "a'"), input.Action(pick("allow", "warn", "dryrun")))
		d.Time, d.Input.At, d.Input.Pod.Namespace = start.Add(time.Duration(random.IntN(50))*time.Second), input.Point(pick("node", "audit")), pick("ml", "web")
		d.Result.Findings = nil
		for range random.IntN(3) {
			d.Result.Findings = append(d.Result.Findings, input.Finding{Rule: pick("zone", "zones", "one-zone"), Action: input.Action(pick("warn", "dryrun"))})
		}
		all = append(all, d)
		l.Record(t.Context(), d)
	}
	_ = l.Close()
	for range 100 {
		f := Filter{
			Namespace: pick("", "ml"), Pod: pick("", "", "a", "a'"), Rule: pick("", "zone"), Action: input.Action(pick("", "warn")), At: pick("", "audit"),
			Since: start.Add(time.Duration(random.IntN(30)) * time.Second), Limit: 1 + random.Int64N(40),
		}
		var want []string
		for _, d := range all {
			is := func(wanted, value string) bool { return wanted == "" || wanted == value }
			acted := is(string(f.Action), string(d.Result.Action))
			if f.Rule != "" {
				acted = slices.ContainsFunc(d.Result.Findings, func(g input.Finding) bool { return g.Rule == f.Rule && is(string(f.Action), string(g.Action)) })
			}
			if acted && is(f.Namespace, d.Input.Pod.Namespace) && is(f.Pod, d.Input.Pod.Name) && is(f.At, string(d.Input.At)) && !d.Time.Before(f.Since) {
				want = append(want, d.ID)
			}
		}
		expectLogged(t, l.options.Dir, f, want...)
	}
}

func TestLogCapsARetryingPod(t *testing.T) {
	retries := map[string]func(i int) input.Decision{
		"storm": func(i int) input.Decision { return podDecision(strconv.Itoa(i), "storm", input.Deny) },
		"storm-": func(i int) input.Decision {
			metadata := map[string]any{"namespace": "ml", "name": fmt.Sprint("storm-", i), "generateName": "storm-"}
			return input.Decision{ID: strconv.Itoa(i), Input: &input.Input{At: input.AtWebhook, Object: map[string]any{"metadata": metadata}}, Result: input.Result{Action: input.Deny}}
		},
	}
	for name, retry := range retries {
		t.Run(name, func(t *testing.T) {
			l := openTestLog(t, Options{})
			namesake := podDecision("namesake", name, input.Deny)
			namesake.Input.Pod.Namespace = "web"
			l.Record(t.Context(), namesake)
			want := []string{"namesake"}
			for i := range store.PerPod + 20 {
				if l.Record(t.Context(), retry(i)); i >= 20 {
					want = append(want, strconv.Itoa(i))
				}
			}
			expectLogged(t, l.options.Dir, Filter{}, want...)
		})
	}
}

func TestLogStaysWithinItsSize(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(3, 4))
	const count = 1500
	// The second round lowers the bound on a full store.
	for _, bound := range []int64{4 << 20, MinBytes} {
		l := openTestLog(t, Options{Dir: dir, MaxBytes: bound})
		<-l.verified
		for i := range count {
			action := input.Allow
			if i%50 == 0 {
				action = input.Deny
			}
			l.Record(t.Context(), padded(podDecision(strconv.Itoa(i), strconv.Itoa(i), action), random.IntN(2000)+i%97/96*25_000))
			if size := directoryBytes(t, dir); size > bound {
				t.Fatalf("after %d events the store takes %d bytes, over its bound of %d", i, size, bound)
			}
			if action == input.Deny {
				awaitLog(t, "the queue to drain", func() bool { return l.others.bytes.Load() == 0 })
			}
		}
		_ = l.Close()
		ids := loggedIDs(t, dir, Filter{})
		if slices.Contains(ids, "0") || ids[len(ids)-1] != strconv.Itoa(count-1) || int64(len(ids)) < bound/10_000 {
			t.Errorf("with %d bytes it kept %d events, from %s to %s", bound, len(ids), ids[0], ids[len(ids)-1])
		}
	}
}

func TestLogMakesRoomForLargeEventsAmongSmallOnes(t *testing.T) {
	const bound = 8 << 20
	l := openTestLog(t, Options{MaxBytes: bound})
	<-l.verified
	for i := range 8000 {
		if l.Record(t.Context(), podDecision("", strconv.Itoa(i), input.Allow)); i%1000 == 999 {
			awaitLog(t, "the queue to drain", func() bool { return l.others.bytes.Load() == 0 })
		}
	}
	for i := range 40 {
		l.Record(t.Context(), padded(podDecision("", "large", input.Deny), bound/33))
		if size := directoryBytes(t, l.options.Dir); size > bound {
			t.Fatalf("after %d large events the store takes %d bytes, over its bound of %d", i, size, bound)
		}
	}
}

func TestLogForgetsOldEvents(t *testing.T) {
	dir := t.TempDir()
	l := openTestLog(t, Options{Dir: dir, MaxAge: century})
	for i := range 100 {
		old := podDecision("old", strconv.Itoa(i), input.Allow)
		old.Time = time.Now().Add(-DefaultAge - time.Hour)
		l.Record(t.Context(), old)
	}
	l.Record(t.Context(), podDecision("new", "p", input.Allow))
	_ = l.Close()

	l = openTestLog(t, Options{Dir: dir})
	awaitLog(t, "old events to go", func() bool { return slices.Equal(loggedIDs(t, dir, Filter{}), []string{"new"}) })
	_ = l.Close()

	l = openTestLog(t, Options{Dir: dir, MaxAge: 100 * time.Millisecond})
	l.Record(t.Context(), podDecision("newer", "p", input.Deny))
	awaitLog(t, "an idle log to empty", func() bool { return len(loggedIDs(t, dir, Filter{})) == 0 })
}

func TestLogLimitsEventsAndPages(t *testing.T) {
	l := openTestLog(t, Options{})
	huge := padded(podDecision("huge", "p", input.Deny), maxEventPart)
	huge.Result.Findings[0].Message = strings.Repeat("y", maxEventPart)
	l.Record(t.Context(), huge)
	page, err := l.Query(t.Context(), Filter{Pod: "p", Rule: "zones"})
	if err != nil || len(page.Events) != 1 || !slices.Equal(page.Events[0].Erased, []string{"/input", "/result"}) ||
		!strings.HasPrefix(string(page.Events[0].Result), `{"action":"deny","findings":[{"rule":"zones"`) || len(page.Events[0].Result) > 1000 {
		t.Errorf("a huge decision became %.300v, %v", page, err)
	}

	for range 4 {
		l.Record(t.Context(), padded(podDecision("large", "q", input.Deny), pageBytes/3))
	}
	if page, err := l.Query(t.Context(), Filter{Pod: "q"}); err != nil || len(page.Events) != 3 || page.Next == 0 {
		t.Errorf("a page of large events has %d and continues at %d, %v; want 3 and more", len(page.Events), page.Next, err)
	}
	for _, f := range []Filter{{Limit: MaxPage + 1}, {Limit: -1}, {Pod: strings.Repeat("p", maxFilterValue+1)}, {Action: input.Off}, {At: "cli"}} {
		if _, err := l.Query(t.Context(), f); err == nil {
			t.Errorf("%.80v was accepted", f)
		}
	}
}

func TestLogNeverWaitsForAStuckStore(t *testing.T) {
	l := openTestLog(t, Options{})
	holder := runSQL(t, l.options.Dir, "BEGIN IMMEDIATE")
	const count = 2 * queueEvents
	for i := range count {
		l.Record(t.Context(), podDecision("", strconv.Itoa(i), input.Allow))
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	l.Record(ctx, podDecision("late", "p", input.Deny))
	if late := testutil.ToFloat64(l.metrics.late); lostEvents(l, lostQueue) == 0 || late != 1 {
		t.Errorf("%d events were dropped and %v denials late; want some and 1", lostEvents(l, lostQueue), late)
	}
	_, _ = holder.Close(), l.Close()
	l.Record(t.Context(), podDecision("after closing", "p", input.Deny))
	if kept, lost := len(loggedIDs(t, l.options.Dir, Filter{})), lostEvents(l, lostQueue)+lostEvents(l, lostStore); kept+lost != count+2 {
		t.Errorf("%d kept and %d counted as lost do not make %d", kept, lost, count+2)
	}
}

type blockedWriter chan struct{}

func (w blockedWriter) Write(p []byte) (int, error) { <-w; return len(p), nil }

func TestLogOutlastsAnUnusableDirectoryAndABlockedLogger(t *testing.T) {
	dir, blocked := filepath.Join(t.TempDir(), "state"), make(blockedWriter)
	defer close(blocked)
	if err := os.WriteFile(dir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	l := openTestLog(t, Options{Dir: dir, Logger: slog.New(slog.NewTextHandler(blocked, nil))})
	l.Record(t.Context(), podDecision("lost", "p", input.Deny))
	if lost := lostEvents(l, lostStore); lost != 1 {
		t.Errorf("%d events are counted as lost, want 1", lost)
	}
	for _, id := range []string{"once the way is clear", "after the directory is deleted"} {
		if err := os.RemoveAll(dir); err != nil {
			t.Fatal(err)
		}
		l.Record(t.Context(), podDecision(id, "p", input.Deny))
		expectLogged(t, dir, Filter{}, id)
	}
}

func TestLogMovesAnUnusableStoreAside(t *testing.T) {
	overwrite := func(from, length int) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			path := filepath.Join(dir, store.File)
			data, _ := os.ReadFile(path)
			copy(data[from:], strings.Repeat("\xff", length))
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	change := func(statement string) func(*testing.T, string) {
		return func(t *testing.T, dir string) { _ = runSQL(t, dir, statement).Close() }
	}
	for name, tc := range map[string]struct {
		damage func(*testing.T, string)
		suffix string
		// onQuery marks damage that is not to the structure, so that only reading an event finds it.
		onQuery bool
	}{
		"a ruined header":                  {overwrite(0, 100), "corrupt", false},
		"ruined tables":                    {overwrite(8192, 1<<20), "corrupt", false},
		"a page that no write reads first": {overwrite(4*4096, 4096), "corrupt", false},
		"a folder in its place": {func(t *testing.T, dir string) {
			path := filepath.Join(dir, store.File)
			if err := errors.Join(os.Remove(path), os.Mkdir(path, 0o700)); err != nil {
				t.Fatal(err)
			}
		}, "corrupt", false},
		"a missing table":           {change("DROP TABLE bodies"), "corrupt", false},
		"an event that is not JSON": {change("UPDATE bodies SET event = '{'"), "corrupt", true},
		"an event with no body":     {change("DELETE FROM bodies"), "corrupt", true},
		"a newer format":            {change("PRAGMA user_version = 2"), "format2", false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			l := openTestLog(t, Options{Dir: dir})
			l.Record(t.Context(), podDecision("before", "p", input.Deny))
			_ = l.Close()
			tc.damage(t, dir)
			if _, err := Read(t.Context(), dir, Filter{}); err == nil {
				t.Error("the damaged store was read without an error")
			}

			l = openTestLog(t, Options{Dir: dir})
			awaitLog(t, "the store to be moved", func() bool {
				if tc.onQuery {
					_, _ = l.Query(t.Context(), Filter{})
				}
				return testutil.ToFloat64(l.metrics.movedAside) > 0
			})
			l.Record(t.Context(), podDecision("after", "p", input.Deny))
			_ = l.Close()
			expectLogged(t, dir, Filter{}, "after")
			aside, _ := filepath.Glob(filepath.Join(dir, store.File+"."+tc.suffix+"-*Z"))
			if len(aside) != 1 {
				t.Errorf("moved aside: %q, want one store", aside)
			}
		})
	}
}

func TestLogIsNotMovedAsideTwice(t *testing.T) {
	dir := t.TempDir()
	first, second := &store.Writer{Dir: dir, MaxBytes: MinBytes}, &store.Writer{Dir: dir, MaxBytes: MinBytes}
	defer first.Close()
	defer second.Close()
	add := func(w *store.Writer, id string) error {
		return w.Add([]store.Entry{{Event: fmt.Appendf(nil, `{"decision_id": %q}`, id)}})
	}
	err := errors.Join(add(first, "old"), add(second, "old"))
	old, statErr := os.Stat(filepath.Join(dir, store.File))
	if err := errors.Join(err, statErr, first.Discard(old, store.ErrDamaged), add(first, "a"), second.Discard(old, store.ErrDamaged), add(second, "b"), first.Close(), add(second, "c")); err != nil {
		t.Fatal(err)
	}
	expectLogged(t, dir, Filter{}, "a", "b", "c")
}

func TestLogIsSharedByOverlappingAgents(t *testing.T) {
	dir := t.TempDir()
	var agents sync.WaitGroup
	for range 3 {
		agents.Go(func() {
			l := openTestLog(t, Options{Dir: dir})
			for range 50 {
				l.Record(t.Context(), podDecision("", "p", input.Deny))
			}
			_ = l.Close()
		})
	}
	agents.Wait()
	if got := len(loggedIDs(t, dir, Filter{})); got != 150 {
		t.Errorf("the log has %d events, want 150", got)
	}
}

// The fixture was written by the first release. Never regenerate it: a new format must still open it.
func TestLogOpensFormat1(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/log-format-1")); err != nil {
		t.Fatal(err)
	}
	expectLogged(t, dir, Filter{}, "allowed", "denied")
	openTestLog(t, Options{Dir: dir, MaxAge: century}).Record(t.Context(), podDecision("today", "trainer", input.Deny))
	expectLogged(t, dir, Filter{Namespace: "ml", Pod: "trainer", Rule: "zones", Action: input.Deny, At: "node"}, "denied", "today")
}
