package guard

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/internal/wake"
)

const (
	// reservationTime covers the way from consent to the watch. Consent is not a binding, as another webhook may still refuse.
	reservationTime = 10 * time.Second
	// Each waiting binding holds one of the seats that the API server gives the scheduler.
	maxWaiters, maxWaitersForANode = 48, 16
	// recheck is how often a waiting binding looks for what changes without an event, such as the end of a reservation.
	recheck = 100 * time.Millisecond
)

// reservation stands for a pod from the guard's consent until its binding is seen.
type reservation struct {
	pod   *pod
	node  string
	until time.Time
}

// decide judges a binding, and waits until the deadline for a verdict that may improve. If it allows a pod that
// needs alignment, it reserves the node.
func (c *cluster) decide(ctx context.Context, b *binding, deadline time.Time) verdict {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.leaveQueueLocked(b)
	for {
		now := time.Now()
		v := c.judgeLocked(b, now)
		if !v.mayImprove || !now.Before(deadline) || ctx.Err() != nil || !c.joinQueueLocked(b) {
			if v.cause == "" && v.demand.Aligned && !b.dryRun {
				c.reservations = append(c.reservations, reservation{b.pod, b.node, now.Add(reservationTime)})
			}
			return v
		}
		c.mu.Unlock()
		if v.cause != "" && b.onHold != nil {
			b.onHold()
		}
		pause, cancel := context.WithTimeout(ctx, min(recheck, deadline.Sub(now)))
		b.wake.Wait(pause)
		cancel()
		c.mu.Lock()
	}
}

func (c *cluster) joinQueueLocked(b *binding) bool {
	if slices.Contains(c.waiters, b) {
		return true
	}
	sameNode := 0
	for _, other := range c.waiters {
		if other.node == b.node {
			sameNode++
		}
	}
	if len(c.waiters) >= maxWaiters || sameNode >= maxWaitersForANode {
		return false
	}
	b.wake, c.waiters = wake.New(), append(c.waiters, b)
	return true
}

func (c *cluster) leaveQueueLocked(b *binding) {
	if i := slices.Index(c.waiters, b); i >= 0 {
		c.waiters = slices.Delete(c.waiters, i, i+1)
		c.wakeLocked(b.node)
	}
}

// queuedAheadLocked says whether another binding to the node has a higher priority, or the same and came earlier.
func (c *cluster) queuedAheadLocked(b *binding) bool {
	earlier := true
	for _, other := range c.waiters {
		earlier = earlier && other != b
		mine, theirs := priorityOf(b.object), priorityOf(other.object)
		if other != b && other.node == b.node && !other.dryRun && (theirs > mine || theirs == mine && earlier) {
			return true
		}
	}
	return false
}

func (c *cluster) wakeLocked(node string) {
	for _, b := range c.waiters {
		if b.node == node {
			b.wake.Raise()
		}
	}
}

// reservedLocked returns the pods that have a reservation on a node.
func (c *cluster) reservedLocked(node string, now time.Time) []*pod {
	for len(c.reservations) > 0 && !now.Before(c.reservations[0].until) {
		expired := c.reservations[0].node
		c.reservations = c.reservations[1:]
		c.changeNodeLocked(expired, unchanged)
	}
	var pods []*pod
	for _, r := range c.reservations {
		if r.node == node && !slices.ContainsFunc(pods, func(p *pod) bool { return p.uid == r.pod.uid }) {
			pods = append(pods, r.pod)
		}
	}
	return pods
}

// unchanged tells those who wait for a node to look again.
func unchanged(*node) {}

func (c *cluster) release(uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.releaseLocked(uid)
}

func (c *cluster) releaseLocked(uid types.UID) {
	c.reservations = slices.DeleteFunc(c.reservations, func(r reservation) bool {
		if r.pod.uid == uid {
			c.changeNodeLocked(r.node, unchanged)
		}
		return r.pod.uid == uid
	})
}
