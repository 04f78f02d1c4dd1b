//go:build linux

package containers

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/topokeeper/topokeeper/test/sim"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startNode(t *testing.T) *sim.Node {
	node, err := sim.Start(sim.TwoSockets)
	must(t, err)
	t.Cleanup(node.Close)
	return node
}

func ids(s *Store) string {
	var all []string
	for _, c := range s.List() {
		all = append(all, c.ID)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func awaitSyncs(t *testing.T, node *sim.Node, count int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); len(node.Runtime.Syncs()) < count; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the plugin did not connect")
		}
	}
}

func TestNRI(t *testing.T) {
	node, ctx, store := startNode(t), t.Context(), NewStore(func() {})
	must(t, node.Runtime.Run(ctx, sim.Shared("before")))
	var panics atomic.Int64
	plugin := NRI{
		Socket: node.Runtime.NRISocket, Store: store, Logger: slog.New(slog.DiscardHandler),
		Hint: func() {}, State: func(string, error) {}, Panicked: func() { panics.Add(1) },
		Admit: func(_ context.Context, c *Container) error {
			switch c.Pod.Name {
			case "panics":
				panic("a bug")
			case "denied":
				return errors.New("not here")
			}
			return nil
		},
	}
	go plugin.Run(ctx)
	awaitSyncs(t, node, 1)

	must(t, node.Runtime.Run(ctx, sim.Shared("panics")))
	if err := node.Runtime.Run(ctx, sim.Shared("denied")); err == nil || !strings.Contains(err.Error(), "not here") {
		t.Errorf("after a panic, a denial gave %v", err)
	}
	if got := ids(store); got != "uid-before-app uid-panics-app" || panics.Load() != 1 {
		t.Errorf("containers = %s, panics = %d", got, panics.Load())
	}

	node.Runtime.Stop()
	must(t, node.Runtime.Remove(ctx, sim.Shared("before")))
	must(t, node.Runtime.Run(ctx, sim.Shared("meanwhile")))
	must(t, node.Runtime.Start())
	awaitSyncs(t, node, 2)
	must(t, node.Runtime.Remove(ctx, sim.Shared("panics")))
	if got := ids(store); got != "uid-meanwhile-app" {
		t.Errorf("after a restart, containers = %s", got)
	}
}

func TestCRIAndNRIAgree(t *testing.T) {
	node, store := startNode(t), NewStore(func() {})
	pod := node.Pinned("db", 9, 10)
	pod.Labels = map[string]string{"a": "b"}
	must(t, node.Runtime.Run(t.Context(), pod))
	store.set("gone", &Container{ID: "gone"})
	_, err := store.Resync(t.Context(), node.Runtime.CRISocket, false)
	must(t, err)

	want := []*Container{{
		ID: "uid-db-app", Name: "app", Image: "localhost/app:1", CPUs: "9-10", Mems: "1", Shares: 2048, CgroupsPath: "/kubepods/poduid-db/uid-db-app",
		Pod: Pod{Namespace: "default", Name: "db", UID: "uid-db", Labels: pod.Labels, QOS: "Guaranteed"},
	}}
	request := node.Runtime.Request(pod, pod.Containers[0])
	for source, got := range map[string][]*Container{"CRI": store.List(), "NRI": {fromNRI(request.Pod, request.Container)}} {
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Container{}, "Seen")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", source, diff)
		}
	}
}

func TestEventsDuringAResyncWin(t *testing.T) {
	store := NewStore(func() {})
	must(t, store.resync(func() (map[string]*Container, error) {
		store.set("stopped", nil)
		store.set("started", &Container{ID: "started"})
		return map[string]*Container{"stopped": {ID: "stopped"}, "missed": {ID: "missed"}}, nil
	}))
	if got := ids(store); got != "missed started" {
		t.Errorf("containers = %s", got)
	}
}
