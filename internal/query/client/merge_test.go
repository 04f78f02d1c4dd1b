package client

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/policies"
)

// remote is a peer that is asked over its socket, as one in a cluster is over its port.
func remote(node, dir string) Peer {
	peer := Local(dir)
	peer.Node, peer.stateDir = node, ""
	return peer
}

func deny(t *testing.T, log *policies.Log, id string, at time.Time, padding int) {
	log.Record(t.Context(), policies.Decision{
		ID: id, Time: at, Result: policies.Result{Action: policies.Deny},
		Input: &policies.Input{At: policies.AtNode, Pod: &policies.Pod{Name: id, UID: strings.Repeat("x", padding)}},
	})
}

func TestReadMergesByTimeAndNamesTheSilent(t *testing.T) {
	peers := []Peer{remote("silent", stateDir(t))}
	var logs []*policies.Log
	for _, node := range []string{"a", "b", "c"} {
		dir := stateDir(t)
		logs, peers = append(logs, openLog(t, dir, node)), append(peers, remote(node, dir))
		serve(t, node, query.Server{StateDir: dir, Log: logs[len(logs)-1]})
	}
	var all []string
	random, start := rand.New(rand.NewPCG(1, 1)), time.Now()
	for i := range 90 {
		all = append(all, strconv.Itoa(i))
		// Large events make for several pages from each node.
		deny(t, logs[random.IntN(len(logs))], all[i], start.Add(time.Duration(i)*time.Second), 80_000)
	}
	for limit, want := range map[int][]string{0: all, 1: all[89:], 70: all[20:], MaxLimit: all} {
		var got []string
		unanswered, err := new(Decisions).Read(t.Context(), peers, limit, func(e policies.Event) error { got = append(got, e.DecisionID); return nil })
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("limit %d: %v (-want +got):\n%s", limit, err, diff)
		}
		if text := fmt.Sprint(unanswered); !strings.HasPrefix(text, "silent did not answer") || strings.Contains(text, "\n") {
			t.Errorf("limit %d: unanswered is %q", limit, text)
		}
	}
}

func TestFollowOutlastsARestart(t *testing.T) {
	dir := stateDir(t)
	log, peers := openLog(t, dir, "a"), []Peer{remote("a", dir)}
	stop := serve(t, "a", query.Server{StateDir: dir, Log: log})
	deny(t, log, "read", time.Now(), 0)

	var mu sync.Mutex
	var seen []string
	note := func(s string) { mu.Lock(); defer mu.Unlock(); seen = append(seen, s) }
	awaitSeen := func(s string) {
		await(t, s, func() bool { mu.Lock(); defer mu.Unlock(); return slices.Contains(seen, s) })
	}
	var d Decisions
	if unanswered, err := d.Read(t.Context(), peers, 5, func(e policies.Event) error { note(e.DecisionID); return nil }); unanswered != nil || err != nil {
		t.Fatal(unanswered, err)
	}
	deny(t, log, "between", time.Now(), 0)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		done <- d.Follow(ctx, peers, func(context.Context) ([]Peer, error) { return peers, nil }, func(events []policies.Event) error {
			for _, e := range events {
				note(e.DecisionID)
			}
			return nil
		}, func(error) { note("warning") })
	}()
	awaitSeen("between")
	stop()
	awaitSeen("warning")
	deny(t, log, "while away", time.Now().Add(-time.Hour), 0)
	serve(t, "a", query.Server{StateDir: dir, Log: log})
	awaitSeen("while away")
	cancel()
	if err := <-done; err != nil {
		t.Error(err)
	}
	if diff := cmp.Diff([]string{"read", "between", "warning", "while away"}, seen); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
