package guard

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/nrt"
)

// Why a binding is refused. These are values of metrics' labels.
const (
	causeFit  = "fit"
	causeBusy = "busy"
	causeRule = "rule"
)

// stoppingTime is how long after it is told to stop a pod is expected to leave at any moment.
const stoppingTime = time.Second

// binding is one request to put a pod on a node.
type binding struct {
	pod    *pod
	object *corev1.Pod
	node   string
	// skipFit says that the pod or its namespace has opted out.
	skipFit bool
	// dryRun is the request's, not the guard's mode. Such a request leaves no trace.
	dryRun bool
	// inherited is when the reservations of the replica that decided before this one have all ended.
	inherited time.Time
	wake      wake.Signal
	// onHold, if set, is called whenever the binding waits and would otherwise be refused.
	onHold func()
}

// verdict is what the node's state says of a binding. The rules have not been asked yet.
type verdict struct {
	// cause is empty if the binding is allowed. Unknown may then say why it was not checked.
	cause, unknown string
	// busyWith completes "the node is busy:".
	busyWith string
	// mayImprove says that it is worth waiting for the node to change.
	mayImprove bool

	// The rest is for the message and the rules. Any of it may be missing.

	node   *corev1.Node
	room   *nrt.Room
	demand nrt.Demand
	fit    nrt.Fit
}

// describeLocked returns a verdict that allows the binding, with the node's objects.
func (c *cluster) describeLocked(b *binding) verdict {
	var v verdict
	if n := c.nodes[b.node]; n != nil {
		v.node = n.object
		v.room, _ = n.room()
	}
	if v.room != nil && b.pod.mayNeedAlignment() {
		v.demand = v.room.Demand(b.object)
	}
	return v
}

// undecided is the verdict of a replica that neither decides nor reaches the one that does.
func (c *cluster) undecided(b *binding) verdict {
	c.mu.Lock()
	defer c.mu.Unlock()
	v := c.describeLocked(b)
	if b.pod.mayNeedAlignment() && !b.skipFit {
		v.unknown = unknownNoLeader
	}
	return v
}

func (c *cluster) judgeLocked(b *binding, now time.Time) verdict {
	v, n := c.describeLocked(b), c.nodes[b.node]
	if !b.pod.mayNeedAlignment() || v.room != nil && !v.demand.Aligned {
		return v
	}
	_, outstanding, unknown := n.survey(now)
	if len(c.failures) > 0 {
		unknown = unknownWatch
	}
	if unknown != "" {
		if !b.skipFit {
			// After a restart of the API server, the guard's watches are back about as soon as the scheduler's.
			v.unknown, v.mayImprove = unknown, unknown == unknownWatch && v.room != nil
		}
		return v
	}
	var after *nrt.Room
	v.fit, after = v.room.Place(b.object, nil)
	if b.skipFit {
		return v
	}
	if v.fit.Verdict == nrt.DoesNotFit {
		v.cause, v.mayImprove = causeFit, !n.departedSince.IsZero()
		return v
	}
	outstanding = slices.DeleteFunc(append(outstanding, c.reservedLocked(b.node, now)...), func(p *pod) bool { return p.uid == b.pod.uid })
	if v.room.OrderMatters() {
		v.busyWith = c.busyLocked(b, n, outstanding, now)
		v.mayImprove = v.busyWith != ""
	}
	switch {
	case v.fit.Verdict == nrt.CannotTell:
		v.unknown = unknownUnmodelled // It takes its turn, as it could displace another pod, but is never refused.
	case v.busyWith != "":
		v.cause = causeBusy
	case c.displacesNomineeLocked(n, b.object, v.room, after):
		v.cause, v.busyWith = causeBusy, "what is left is kept for a pod that has been waiting"
	}
	return v
}

// busyLocked says what keeps the room from being the state in which the kubelet will admit the pod.
func (c *cluster) busyLocked(b *binding, n *node, outstanding []*pod, now time.Time) string {
	// More room can hurt only a pod of several containers: the first goes to another zone, and takes what the second needed.
	several := len(b.object.Spec.InitContainers)+len(b.object.Spec.Containers) > 1
	switch {
	case now.Before(b.inherited):
		return "the guard has just taken over, and its predecessor may have let another pod in"
	case len(outstanding) > 0:
		return "its kubelet has yet to admit another pod, and the order could decide which of the two fits"
	case c.queuedAheadLocked(b):
		return "another pod is ahead of this one"
	case several && (!n.departedSince.IsZero() || now.Sub(n.terminatedAt) < stoppingTime):
		return "another pod is leaving, which could change where this pod's containers go"
	}
	return ""
}

// displacesNomineeLocked says whether another pod that is on its way here, and whose priority is not lower, fits before and not after.
// The scheduler keeps only the node's totals for a nominated pod, and not a zone. The first nominee is never displaced
// and displaces no other, as the plan has placed them in that order.
func (c *cluster) displacesNomineeLocked(n *node, object *corev1.Pod, before, after *nrt.Room) bool {
	for _, nominee := range n.nominees {
		current := c.pods[nominee.Namespace+"/"+nominee.Name] // It may have been bound since the last plan.
		if current == nil || current.unbound == nil || nominee.UID == object.UID || priorityOf(nominee) < priorityOf(object) {
			continue
		}
		if _, before = before.Place(nominee, nil); before == nil {
			return false
		}
		if _, after = after.Place(nominee, nil); after == nil {
			return true
		}
	}
	return false
}
