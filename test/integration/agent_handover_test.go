//go:build integration

package integration

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

// startSuccessor starts a second agent on the node, and returns when it is ready.
// The rig it returns shares the node, and has the new agent.
func (r *rig) startSuccessor(flags ...string) *rig {
	r.t.Helper()
	next, syncs := *r, len(r.Runtime.Syncs())
	next.startAgent(flags...)
	r.t.Cleanup(next.stopAgent)
	next.awaitReady()
	eventually(r.t, "the runtime has both", func() error { return differ(syncs+1, len(r.Runtime.Syncs())) })
	return &next
}

func (r *rig) create(pod sim.Pod) error {
	return r.Runtime.Create(r.ctx, r.Runtime.Request(pod, pod.Containers[0]))
}

func TestAHandoverLeavesNoGapAndOneWriter(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.write("policies/no.rego", denyLabelled)
	r.startAgent()
	r.awaitReady()

	for round := range 3 {
		next := r.startSuccessor()
		must(t, differ([]float64{1, 0}, []float64{r.metric("topokeeper_in_charge"), next.metric("topokeeper_in_charge")}))
		r.admit(r.Pinned(fmt.Sprint("pod-", round), 8+round))
		r.awaitAvailable("cpu", 7, int64(7-round))
		must(t, differ(0, next.metric(`topokeeper_publish_writes_total{result="ok"}`)))

		// The kubelet retries all through the handover.
		must(t, r.agent.Process.Signal([]os.Signal{syscall.SIGTERM, syscall.SIGKILL}[round%2]))
		eventually(t, "the successor is in charge", func() error {
			for range 20 {
				if err := r.create(badPod("job")); err == nil {
					t.Fatal("a denied container was let through")
				}
			}
			return differ(1, next.metric("topokeeper_in_charge"))
		})
		_ = r.agent.Wait() // It reports the signal.
		r.agent, r = nil, next
		r.awaitStatus("it serves the socket", func(s *query.Status) error { return differ(false, s.Standby) })
	}
	r.admit(r.Pinned("last", 2))
	r.awaitAvailable("cpu", 6, 5)
}

func TestASecondAgentThatLeavesTakesNothingWithIt(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.startSuccessor().stopAgent()
	r.awaitStatus("the first serves the socket", func(s *query.Status) error { return differ(false, s.Standby) })
}

func TestASuccessorIsNotReadyBeforeItCouldJudge(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	silent, err := new(net.ListenConfig).Listen(r.ctx, "unix", r.Path("silent.sock"))
	must(t, err)
	defer silent.Close()
	next := *r
	next.startAgent("--nri-socket=" + r.Path("silent.sock"))
	next.awaitUnready("NRI has not synchronized")
	next.stopAgent()

	// Where the runtime has no NRI, waiting for it would stop the rollout.
	next.startAgent("--nri-socket=" + r.Path("none.sock"))
	defer next.stopAgent()
	eventually(t, "it is ready", func() error {
		_, err := process.Get(r.ctx, next.address, "/readyz")
		return err
	})
}

// A release from before the lock takes the query socket and overwrites the object, as this test does.
func TestStepsBackForAnAgentThatTakesNoLock(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.awaitStatus("it serves the socket", func(*query.Status) error { return nil })
	older, err := new(net.ListenConfig).Listen(r.ctx, "unix", r.Path("state/s"))
	must(t, err)
	defer older.Close()
	must(t, os.Rename(r.Path("state/s"), r.Path("state", query.SocketName)))
	r.overwrite("topokeeper", `"metadata":{"name":"`+r.name+`"}`)
	r.awaitMetric("topokeeper_in_charge", 0)

	writes := r.writes()
	r.admit(r.Pinned("a", 2, 3))
	r.awaitMetric(`topokeeper_zone_available{resource="cpu",zone="node-0"}`, 5)
	r.awaitReady()
	must(t, differ(writes, r.writes()))

	must(t, older.Close())
	r.awaitAvailable("cpu", 5, 8)
}

func TestNoFileInTheStateDirectoryStopsTheStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.write("policies/no.rego", denyLabelled)
	flag := "--kubelet-config-uri=file://" + r.Path("kubelet/config.yaml")
	r.startAgent(flag)
	r.awaitReady()
	r.awaitDenial("first")
	r.awaitStatus("it serves the socket", func(*query.Status) error { return nil })
	r.killAgent()
	entries, err := os.ReadDir(r.Path("state"))
	must(t, err)

	for kind, damage := range map[string]func(path string) error{
		"empty":       func(path string) error { return os.WriteFile(path, nil, 0o600) },
		"garbage":     func(path string) error { return os.WriteFile(path, []byte(strings.Repeat("{\x00", 5000)), 0o600) },
		"null":        func(path string) error { return os.WriteFile(path, []byte("null"), 0o600) },
		"a directory": func(path string) error { return os.MkdirAll(path+"/inner", 0o700) },
		"a link loop": func(path string) error { return os.Symlink(path, path) },
		"a pipe":      func(path string) error { return syscall.Mkfifo(path, 0o600) },
	} {
		t.Logf("each of %v is %s", entries, kind)
		must(t, os.RemoveAll(r.Path("state")))
		must(t, os.Mkdir(r.Path("state"), 0o700))
		for _, entry := range entries {
			must(t, damage(r.Path("state", entry.Name())))
		}
		r.startAgent(flag)
		r.awaitReady()
		r.awaitDenial("again")
		r.killAgent()
	}
}
