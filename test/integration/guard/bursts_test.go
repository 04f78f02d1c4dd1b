//go:build integration

package guard

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/test/scheduling"
)

var seed = flag.Uint64("seed", 1, "seed of the bursts' pods")

// settleTime is the guard's promise. It is set by the scheduler's backoff, and not by the machine's speed.
const settleTime = 30 * time.Second

// workload has what each of the nodes' settings treats in its own way.
var workload = [][]string{
	{"main cpu=2 memory=1Gi"},
	{"main cpu=5 memory=1Gi"},
	{"main cpu=6 memory=1Gi"},
	{"main cpu=10 memory=1Gi"},
	{"main cpu=20 memory=1Gi"},
	{"main cpu=2 memory=1Gi gpu=1"},
	{"main cpu=4 memory=1Gi gpu=2"},
	{"main cpu=8 memory=1Gi gpu=3"},
	{"main memory=1Gi gpu=3"},
	{"main memory=1Gi"},
	{"a cpu=4 memory=1Gi", "b cpu=6 memory=1Gi gpu=1"},
	{"init cpu=2 memory=1Gi", "main cpu=8 memory=1Gi"},
	{"init cpu=6 memory=1Gi gpu=1", "main cpu=2 memory=1Gi gpu=2"},
}

type bursts struct {
	workspace
	random  *rand.Rand
	created int
}

func newBursts(t *testing.T) *bursts {
	return &bursts{workspace: newWorkspace(t, nil), random: rand.New(rand.NewPCG(*seed, 0))}
}

func (b *bursts) create(count int) {
	b.t.Helper()
	for range count {
		b.created++
		b.workspace.create(b.pod(fmt.Sprint("pod-", b.created), workload[b.random.IntN(len(workload))]...))
	}
}

// deleteSome deletes about four in ten of the running pods, and does not wait for them to go.
func (b *bursts) deleteSome() {
	b.t.Helper()
	for _, pod := range b.pods() {
		if b.random.IntN(10) < 4 && pod.Status.Phase == corev1.PodRunning {
			b.delete(pod.Name)
		}
	}
}

// settled returns an error while a pod is on its way in or out, or waits although some node would take it.
func (b *bursts) settled() error {
	for _, pod := range b.pods() {
		if pod.DeletionTimestamp != nil || pod.Spec.NodeName != "" && pod.Status.StartTime == nil {
			return fmt.Errorf("%s is on its way", pod.Name)
		}
		for _, node := range cluster.Nodes {
			if pod.Spec.NodeName == "" && node.Takes(&pod) {
				return fmt.Errorf("%s is Pending, and fits on %s: %v, %+v", pod.Name, node.Name, pod.Spec.Containers, pod.Status)
			}
		}
	}
	return nil
}

func (b *bursts) count(phase corev1.PodPhase) (pods []string) {
	for _, pod := range b.pods() {
		if pod.Status.Phase == phase {
			pods = append(pods, fmt.Sprint(pod.Name, " ", pod.Spec.NodeName, " ", pod.Status.Reason))
		}
	}
	return pods
}

// run asks for about as many CPUs as the cluster has, and then three times for more than deletions have freed.
func (b *bursts) run() (dead []string) {
	b.t.Helper()
	for i, size := range []int{32, 16, 16, 16} {
		start := time.Now()
		b.deleteSome()
		b.create(size)
		if err := scheduling.Await(b.ctx, settleTime, b.settled); err != nil {
			b.t.Fatalf("burst %d has not settled within %v: %v", i+1, settleTime, err)
		}
		b.t.Logf("burst %d settled in %.1f s: %d pods run, %d fit nowhere, %d have died", i+1, time.Since(start).Seconds(),
			len(b.count(corev1.PodRunning)), len(b.count(corev1.PodPending)), len(b.count(corev1.PodFailed)))
	}
	return b.count(corev1.PodFailed)
}

func TestWithoutTheGuardPodsDie(t *testing.T) {
	if dead := newBursts(t).run(); len(dead) == 0 {
		t.Error("no pod died, so these bursts cannot show that the guard saves any")
	}
}

func TestWithTheGuardNoPodDies(t *testing.T) {
	leader, standby := startPair(t, "")
	if dead := newBursts(t).run(); len(dead) > 0 {
		t.Errorf("these died: %q", dead)
	}
	sum := func(series string) float64 { return leader.Sum(t.Context(), series) }
	t.Logf("refused %v times for fit and %v as busy; %v nominations", sum(`refusals_total{cause="fit"`), sum(`refusals_total{cause="busy"`), sum(`nominations_total{result="nominated"`))
	if sum(`refusals_total{cause="fit"`) == 0 || sum(`nominations_total{result="nominated"`) == 0 || sum("unknown_total") > 0 {
		t.Errorf("want refusals and nominations, and no binding that went unchecked; %v did", sum("unknown_total"))
	}
	if decided := standby.Sum(t.Context(), "refusals_total") + standby.Sum(t.Context(), "unknown_total") + standby.Sum(t.Context(), "leader"); decided > 0 {
		t.Error("the standby did not leave every binding to the leader")
	}
}

// Pods may die here, since the guard fails open. None may wait for good.
func TestKillingAnyPartLeavesNoPodPending(t *testing.T) {
	leader, standby := startPair(t, "")
	b := newBursts(t)
	burstAround := func(what string, kill func()) {
		t.Helper()
		start := time.Now()
		b.deleteSome()
		b.create(12)
		kill()
		b.create(4)
		eventually(t, "the burst settles after the death of "+what, b.settled)
		t.Logf("with %s killed, it settled in %.1f s; %d pods have died", what, time.Since(start).Seconds(), len(b.count(corev1.PodFailed)))
	}
	b.create(16)
	burstAround("the API server", func() {
		cluster.Kill()
		must(t, cluster.Resume(t.Context()))
	})
	agentless := cluster.Nodes[0]
	burstAround("an agent", agentless.KillAgent)
	must(t, agentless.StartAgent())
	if standby.Sum(t.Context(), "leader") == 1 { // Either may have the Lease after the API server's absence.
		leader, standby = standby, leader
		must(t, cluster.Unregister(t.Context()))
		register(t, standby)
	}
	burstAround("the deciding replica", func() { _ = leader.End(syscall.SIGKILL) })
	awaitMetric(t, standby, "leader", 1)
	burstAround("the other replica", func() { _ = standby.End(syscall.SIGKILL) })
	eventually(t, "no nomination is left behind", func() error {
		for _, pod := range b.pods() {
			if pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "" {
				return fmt.Errorf("%s is nominated to %s", pod.Name, pod.Status.NominatedNodeName)
			}
		}
		return nil
	})
}
