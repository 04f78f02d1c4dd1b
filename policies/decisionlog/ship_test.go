package decisionlog

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/topokeeper/topokeeper/policies/decisionlog/internal/store"
	"github.com/topokeeper/topokeeper/policies/input"
)

// memorySink takes events unless it is down.
type memorySink struct {
	down       bool
	held, sent []string
}

func (s *memorySink) Hold(_ context.Context, event Event) error {
	s.held = append(s.held, event.DecisionID)
	return nil
}

func (s *memorySink) Send(context.Context) error {
	if s.down {
		return errors.New("down")
	}
	s.sent, s.held = append(s.sent, s.held...), nil
	return nil
}

func (*memorySink) Delay() time.Duration { return time.Hour }

// shipOnce makes the attempt that a process makes as it stops.
func shipOnce(t *testing.T, l *Log, down bool) []string {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	sink := &memorySink{down: down}
	l.Ship(ctx, sink)
	return sink.sent
}

func TestShipCountsWhatLeftTheLogUnsent(t *testing.T) {
	l := openTestLog(t, Options{Shipped: true})
	l.Record(t.Context(), podDecision("sent", "p", input.Deny))
	shipOnce(t, l, false)
	for i := range store.PerPod + 5 {
		l.Record(t.Context(), podDecision(strconv.Itoa(i), "p", input.Deny))
	}
	shipOnce(t, l, true)
	if sent, lost := shipOnce(t, l, false), testutil.ToFloat64(l.metrics.unshipped); len(sent) != store.PerPod || sent[0] != "5" || lost != 5 {
		t.Errorf("sent %d events, and counted %v as lost", len(sent), lost)
	}
}

func TestShipSendsAllAfterABadPosition(t *testing.T) {
	l := openTestLog(t, Options{Shipped: true})
	l.Record(t.Context(), podDecision("a", "p", input.Deny))
	for _, position := range []string{"", "junk", "-1", "9000000000000000000"} {
		if err := os.WriteFile(filepath.Join(l.options.Dir, positionFile), []byte(position), 0o600); err != nil {
			t.Fatal(err)
		}
		if first, second := shipOnce(t, l, false), shipOnce(t, l, false); len(first) != 1 || len(second) != 0 {
			t.Errorf("from %q it sent %q and then %q", position, first, second)
		}
	}
}

func TestWhatCannotBeStoredIsExportedFromMemory(t *testing.T) {
	var exported []string
	l := openTestLog(t, Options{Shipped: true, Export: func(event Event) { exported = append(exported, event.DecisionID) }})
	l.Record(t.Context(), podDecision("stored", "p", input.Deny))
	_ = l.Close()
	l.Record(t.Context(), podDecision("not stored", "p", input.Deny))
	if !slices.Equal(exported, []string{"not stored"}) {
		t.Errorf("exported %q", exported)
	}
}

func TestTheQueueCountsLargeAnnotations(t *testing.T) {
	l := openTestLog(t, Options{})
	holder := runSQL(t, l.options.Dir, "BEGIN IMMEDIATE")
	defer holder.Close()
	for _, size := range []int{60_000, 240_000} {
		before := lostEvents(l, lostQueue)
		for range 2 * queueBytes / size {
			l.Record(t.Context(), padded(podDecision("", "p", input.Allow), size))
		}
		if lostEvents(l, lostQueue) == before {
			t.Errorf("the queue took twice its bound in events of %d bytes", size)
		}
	}
}

func TestHoldingsMatchOnlyByName(t *testing.T) {
	l := openTestLog(t, Options{})
	l.Note(PathHoldings, "", "", "", nil, "ledger")
	l.Record(t.Context(), podDecision("a", "p", input.Allow))
	_ = l.Close()
	expectLogged(t, l.options.Dir, Filter{}, "a")
	expectLogged(t, l.options.Dir, Filter{At: "holdings", Until: time.Now().Add(-time.Hour)})
	if got := loggedIDs(t, l.options.Dir, Filter{At: "holdings", Until: time.Now()}); len(got) != 1 {
		t.Errorf("got %q", got)
	}
}
