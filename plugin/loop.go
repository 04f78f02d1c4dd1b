//go:build linux

package plugin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/nrt"
)

const (
	// Two changes go out at once, and further ones this far apart: 11 writes in a second of churn.
	// The pace holds back the read and not the write, so each write has the newest state.
	changeBurst, changeGap = 2, 115 * time.Millisecond
	// The kubelet admits and releases up to several seconds after the event that announces it, with no event of its own.
	followUpFor = 10 * time.Second
	// writeHeadStart is the longest that a pass waits for its write.
	writeHeadStart = 25 * time.Millisecond
)

// loop makes a pass whenever something may have changed.
func (a *Agent) loop(ctx context.Context) {
	changes := rate.NewLimiter(rate.Every(changeGap), changeBurst)
	retry := kube.Backoff()
	var followUp wait.Backoff
	var followUntil time.Time
	resync := jittered(a.o.Resync)
	for event, fromRuntime := true, false; ; {
		if !wake.Sleep(ctx, time.Duration((1-changes.Tokens())*float64(changeGap))) || a.kubelet.Wait(ctx) != nil {
			return
		}
		fromRuntime = a.runtimeEvent.Take() || fromRuntime
		event = a.wake.Take() || event || fromRuntime

		start, before := time.Now(), a.current.Load()
		after := a.pass(ctx)
		if after.object != before.object {
			changes.ReserveN(start, 1)
		}
		if fromRuntime || event && after.inFlux {
			followUp = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt32}
			followUntil = start.Add(followUpFor)
		}

		var again <-chan time.Time
		if after.retry {
			again = time.After(retry.Step())
		} else if retry = kube.Backoff(); start.Before(followUntil) {
			again = time.After(followUp.Step())
		}
		event, fromRuntime = false, false
		select {
		case <-ctx.Done():
			return
		case <-a.wake:
			event = true
		case <-a.runtimeEvent:
			fromRuntime = true
		case <-again:
		case <-resync:
			a.kubelet.Resync()
			resync = jittered(a.o.Resync)
		}
	}
}

// jittered fires once after about d, or never if d is zero.
func jittered(d time.Duration) <-chan time.Time {
	if d <= 0 {
		return nil
	}
	return time.After(wait.Jitter(d-d/10, 0.1))
}

// pass reads the sources, and puts a new snapshot in force.
func (a *Agent) pass(ctx context.Context) *snapshot {
	start := time.Now()
	a.busySince.Store(start.UnixNano())
	defer a.busySince.Store(0)
	previous := a.current.Load()
	next := *previous

	// 1. The pods come before the kubelet, so that each pod under the fingerprint has been charged.
	node, pods, apiErr := a.cluster.State()
	read := a.kubelet.Read(ctx, pods)
	standalone := read.Err != nil && a.cluster == nil && a.kubelet.Absent()

	// 2. Account. After a failed read the last ledger stands.
	if read.Err == nil {
		reading := read.Reading
		reading.Node, reading.Pods, reading.Machine = a.o.Node, pods, previous.reading.Machine
		if read.Restarted {
			reading.Machine = a.rediscover(reading.Machine)
		}
		next.account(&reading, a.accountant.Account(&reading), read.Config.Reconcile.Duration, a.kubelet.CPUsChanged)
	}
	next.setNode(node)

	// 3. Build the object, if all that goes into it is known.
	next.retry = !standalone && cmp.Or(read.Err, read.ConfigErr) != nil
	next.stale = nil
	if !standalone {
		next.stale = cmp.Or(read.Err, apiErr)
	}
	if a.publisher != nil {
		next.stale = cmp.Or(next.stale, read.ConfigErr)
	}
	if next.stale == nil {
		a.build(ctx, &next, node)
	}

	// 4. Put it in force.
	writing := a.publish(previous, &next)
	next.index(previous)
	a.current.Store(&next)
	a.metrics.passSeconds.Observe(time.Since(start).Seconds())
	if writing {
		// Nothing read now could be sent before this write ends, so leave it the CPU.
		select {
		case <-a.written:
		case <-time.After(writeHeadStart):
		}
	}
	a.announce(previous, &next)

	// 5. Tell those who keep state of their own.
	all := slices.Collect(maps.Values(pods))
	a.dra.Observe(all)
	if read.Err == nil && a.o.Log != nil {
		a.rejected.Observe(next.ledger, all)
	}
	a.sources.set(query.SourcePodResources, "", read.Err)
	a.sources.set(query.SourceCheckpoints, "", read.CheckpointErr)
	if read.Err == nil {
		a.sources.set(query.SourceKubeletConfig, cmp.Or(read.Config.Note, read.Config.Source), read.ConfigErr)
	}
	if !errors.Is(apiErr, kube.ErrNotYet) {
		a.sources.set(query.SourceAPIServer, "", apiErr)
	}
	return &next
}

// publish hands a snapshot's object to the publisher, and says whether a write will follow.
func (a *Agent) publish(previous, next *snapshot) bool {
	if a.publisher == nil {
		return false
	}
	a.written.Take()
	if next.stale != nil {
		a.publisher.Set(nil)
		return false
	}
	a.publisher.Set(next.object)
	return next.object != previous.object
}

// rediscover reads the hardware again. The kubelet takes up new hugepages or CPUs only when it restarts, so that is the time.
func (a *Agent) rediscover(last hardware.Machine) hardware.Machine {
	machine, err := hardware.Discover(a.o.Sysfs)
	if err != nil {
		a.o.Logger.Warn("keeping the hardware as last read", "error", err)
		return last
	}
	return machine
}

// build keeps the last object's address if nothing in it has changed.
func (a *Agent) build(ctx context.Context, s *snapshot, node *corev1.Node) {
	terms := nrt.Terms{NoFingerprint: a.o.NoFingerprint}
	if node != nil {
		terms.NodeUID = node.UID
	}
	if a.o.Engine != nil {
		s.excluded = a.exclusions(ctx, s)
		terms.ExcludedResources, terms.ExcludedPods = s.excluded.Resources, s.excluded.Pods
		terms.SharedInformer = a.o.Engine.State().InformerMode == "Shared"
	}
	object, counted := nrt.Build(s.reading, s.ledger, terms)
	ledger := *s.ledger
	ledger.Counted, s.ledger = counted, &ledger
	if !nrt.SameContent(s.object, object) || !slices.Equal(s.object.OwnerReferences, object.OwnerReferences) {
		s.object = object
	}
}

// announce wakes those who work from the snapshot.
func (a *Agent) announce(previous, next *snapshot) {
	if next.object != previous.object {
		a.reprint.Raise()
	}
	if next.node != previous.node || next.known != previous.known {
		a.auditNow.Raise()
	}
	if next.reassigned {
		a.auditLater.Raise()
	}
	if (next.reassigned || next.inFlux || len(next.ledger.Pods) != len(previous.ledger.Pods) || next.object != previous.object) && !a.sources.ok(query.SourceNRI) {
		a.relist.Raise()
	}
}
