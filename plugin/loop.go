//go:build linux

package plugin

import (
	"context"
	"math"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/plugin/internal/snapshot"
)

const (
	// Two changes go out at once, and further ones this far apart: 11 writes in a second of churn.
	// The pace holds back the read and not the write, so each write has the newest state.
	changeBurst, changeGap = 2, 115 * time.Millisecond
	// The kubelet admits and releases up to several seconds after the event that announces it, with no event of its own.
	followUpFor = 10 * time.Second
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
		if fromRuntime || event && after.InFlux {
			followUp = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt32}
			followUntil = start.Add(followUpFor)
		}

		var again <-chan time.Time
		if after.Kubelet == snapshot.KubeletFailed { // No event will tell when the kubelet answers again.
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
