package guard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/wake"
)

const (
	// steerEvery is the pause between two passes over the waiting pods.
	steerEvery = 100 * time.Millisecond
	// schedulerTime is how long the scheduler takes to record a refusal, which clears the pod's nomination.
	// Its first retry comes after a second.
	schedulerTime = 300 * time.Millisecond
	// nominationTime is twice the scheduler's longest backoff. A nomination that has not led to a binding by then has failed.
	nominationTime = 20 * time.Second
	// forgetAfter drops a pod that the scheduler has stopped trying to bind.
	forgetAfter = 2 * time.Minute
)

// steerer sends refused pods to nodes where they fit. All but the inbox and the summary belong to run.
type steerer struct {
	*Guard
	waiting map[types.UID]*waitingPod
	// next is the node after which the next new search starts, so that pods spread over the candidates.
	next string
	// planned and plannedAt are the cluster's version and the time at the last plan.
	planned   uint64
	plannedAt time.Time
	// nominees are the last plan's pods, by node.
	nominees map[string][]*corev1.Pod
	summary  atomic.Pointer[waitingSummary]
	warnings rate.Sometimes

	mu    sync.Mutex
	inbox map[types.UID]answered
}

// answered is a binding and why it was refused, if it was.
type answered struct {
	*binding
	cause string
	at    time.Time
}

// waitingPod is a pod that was refused and has no node yet.
type waitingPod struct {
	// last is its last refusal.
	last answered
	// current is its state at this pass.
	current *pod
	since   time.Time
	// label is its shape in the metrics.
	label    string
	eligible func(*corev1.Node) bool
	pin      pin

	// target is the node that it should be nominated to, or empty.
	target      string
	targetSince time.Time
	// tried is its last target, after which its next search starts.
	tried string
	// failed has the nodes to which it was nominated in vain.
	failed map[string]failures
	// searched is the cluster's version at the last search that found nothing. Only nodes that have changed since need another look.
	searched   uint64
	searchedAt time.Time
	// patched is the resource version that was last patched, so that the same patch is not sent again before the watch shows it.
	patched string
}

type failures struct {
	count      int
	avoidUntil time.Time
}

func newSteerer(g *Guard) *steerer {
	s := &steerer{Guard: g, waiting: map[types.UID]*waitingPod{}, inbox: map[types.UID]answered{}, warnings: rate.Sometimes{Interval: time.Minute}}
	s.summary.Store(&waitingSummary{})
	return s
}

// note tells the steerer how a binding was answered. It does not wait.
func (s *steerer) note(b *binding, cause string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inbox[b.pod.uid] = answered{b, cause, time.Now()}
}

func (s *steerer) run(ctx context.Context, events *kube.Events) {
	// A pause as long as the pass leaves half of a core to the bindings, however many pods wait.
	for pause := steerEvery; wake.Sleep(ctx, pause); {
		start := time.Now()
		news := s.readInbox()
		if !s.lease.held() {
			clear(s.waiting)
		}
		pause = steerEvery
		if s.cluster.outdated() == nil {
			done := s.refresh(start)
			s.checkPins(ctx, events, start)
			planning := time.Now()
			s.plan(ctx, planning, news || len(done) > 0)
			pause = max(pause, time.Since(planning))
			s.nominate(ctx, done)
		}
		s.summary.Store(summarize(s.waiting))
	}
}

// readInbox says whether a pod has begun or ceased to wait, or was refused again.
func (s *steerer) readInbox() (news bool) {
	s.mu.Lock()
	inbox := s.inbox
	s.inbox = map[types.UID]answered{}
	s.mu.Unlock()
	for uid, a := range inbox {
		w := s.waiting[uid]
		news = news || w != nil || a.cause != ""
		if a.cause == "" {
			delete(s.waiting, uid)
			continue
		}
		if w == nil {
			// The scheduler's condition outlasts a restart of the guard.
			w = &waitingPod{since: cmp.Or(notScheduled(a.object).LastTransitionTime.Time, a.at), label: shapeLabel(a.pod.requests), failed: map[string]failures{}}
			s.waiting[uid] = w
		}
		if w.target != "" && a.pod.unbound.nominated == w.target {
			s.giveUpTarget(w, a.at, a.node != w.target)
		}
		w.last, w.eligible, w.patched = a, kube.Eligible(a.object), ""
	}
	return news
}

// giveUpTarget counts a failed nomination. A node that the scheduler passed over, for a reason of its own
// such as anti-affinity, is avoided for longer each time, since a nomination keeps other pods from it.
func (s *steerer) giveUpTarget(w *waitingPod, now time.Time, passedOver bool) {
	if passedOver {
		f := w.failed[w.target]
		w.failed[w.target] = failures{f.count + 1, now.Add(min(time.Duration(f.count)*10*time.Second, time.Minute))}
	}
	s.metrics.nominations.WithLabelValues(nominationFailed).Inc()
	w.target, w.searched = "", 0
}

// refresh reads each waiting pod's state, and drops those that no longer wait for the guard.
// It returns the ones among them that may still carry its nomination.
func (s *steerer) refresh(now time.Time) (done []*waitingPod) {
	for uid, w := range s.waiting {
		sinceRefusal := now.Sub(w.last.at)
		switch w.current = s.cluster.unboundPod(w.last.object.Namespace + "/" + w.last.object.Name); {
		case w.current == nil || w.current.uid != uid:
			if w.current = w.last.pod; sinceRefusal > time.Second { // Until then the watch may just be behind.
				delete(s.waiting, uid)
				s.plannedAt = time.Time{}
			}
		case w.current.terminating, sinceRefusal > forgetAfter, w.current.unbound.unschedulable && sinceRefusal > time.Second:
			delete(s.waiting, uid)
			w.target, done = "", append(done, w)
		case w.target != "" && now.Sub(w.targetSince) > nominationTime:
			s.giveUpTarget(w, now, true)
			s.plannedAt = time.Time{}
		}
	}
	return done
}

// inOrder puts higher priority first, then pods that have a target, so that they keep it, and then the oldest.
func (s *steerer) inOrder() []*waitingPod {
	lacksTarget := func(w *waitingPod) int { return 1 - min(len(w.target), 1) }
	return slices.SortedFunc(maps.Values(s.waiting), func(a, b *waitingPod) int {
		x, y := a.last.object, b.last.object
		return cmp.Or(cmp.Compare(priorityOf(y), priorityOf(x)), lacksTarget(a)-lacksTarget(b),
			x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Name, y.Name), cmp.Compare(x.UID, y.UID))
	})
}

// nominatedByOthers says that the pod has a nomination of the scheduler's own, as after a preemption.
func (w *waitingPod) nominatedByOthers() bool {
	return w.current.unbound.nominated != "" && !w.current.unbound.nominatedByUs
}
