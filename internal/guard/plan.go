package guard

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
)

// searchAllEvery is how often a pod that fits nowhere is tried on the nodes that have not changed, as the rules or its claims may have.
const searchAllEvery = time.Minute

// plan is one pass that gives waiting pods their targets. No node gets more than fit there together:
// the scheduler keeps a nominated pod's share of the totals, so too many would lock each other out.
type plan struct {
	*steerer
	now time.Time
	// nodes are by name, as they were at the cluster's version. Changed has those that differ from the last plan's.
	nodes, changed []nodeVersion
	version        uint64
	// prospects has the nodes that have been looked at.
	prospects map[string]*prospect
}

type nodeVersion struct {
	name      string
	version   uint64
	published *published
}

// prospect is a node as it will be when the pods that are on their way have arrived.
type prospect struct {
	object *corev1.Node
	// requested is for the scheduler's totals.
	requested map[corev1.ResourceName]int64
	// room is nil if it is no ground for a verdict, or has no place for a pod that is on its way.
	room *nrt.Room
	// arriving has the pods that are still to be taken from the room.
	arriving []*pod
	// tooSmall has the shapes that were found not to fit.
	tooSmall []unique.Handle[string]
}

// plan does nothing if nothing has changed.
func (s *steerer) plan(ctx context.Context, now time.Time, news bool) {
	p := &plan{steerer: s, now: now, prospects: map[string]*prospect{}}
	s.cluster.mu.Lock()
	p.version = s.cluster.version
	due := news || len(s.waiting)+len(s.nominees) > 0 && (p.version != s.planned || now.Sub(s.plannedAt) > time.Second)
	if due {
		p.nodes = make([]nodeVersion, len(s.cluster.sorted))
		for i, n := range s.cluster.sorted {
			p.nodes[i] = nodeVersion{n.name, n.version, n.published}
			if n.version > s.planned {
				p.changed = append(p.changed, p.nodes[i])
			}
		}
	}
	s.cluster.mu.Unlock()
	if !due {
		return
	}
	nominees := map[string][]*corev1.Pod{}
	for _, w := range s.inOrder() {
		switch {
		case w.nominatedByOthers():
			w.target, w.searched = "", 0
		case w.target == "" || !p.take(ctx, w, w.target):
			if w.target != "" {
				w.searched = 0
			}
			start := time.Now()
			if w.target, w.targetSince = p.search(ctx, w), now; w.target != "" {
				s.metrics.search.Observe(time.Since(start).Seconds())
			}
		}
		if w.target != "" {
			nominees[w.target] = append(nominees[w.target], w.last.object)
		}
	}
	s.cluster.setNominees(s.nominees, nominees)
	s.nominees, s.planned, s.plannedAt = nominees, p.version, p.now
}

// search returns the first node, in rotation, that takes the pod.
func (p *plan) search(ctx context.Context, w *waitingPod) string {
	if p.now.Sub(w.searchedAt) > searchAllEvery || w.searched == 0 {
		w.searched, w.searchedAt = 0, p.now
	}
	after := w.tried
	if after == "" {
		after = p.next
	}
	nodes := p.nodes
	if w.searched > 0 && w.searched >= p.planned && len(w.failed) == 0 {
		nodes = p.changed
	}
	first, found := slices.BinarySearchFunc(nodes, after, func(n nodeVersion, name string) int { return strings.Compare(n.name, name) })
	if found {
		first++
	}
	for i := range nodes {
		n := nodes[(first+i)%len(nodes)]
		if failed, ok := w.failed[n.name]; ok && p.now.Before(failed.avoidUntil) || !ok && n.version <= w.searched {
			continue
		}
		if !n.published.rulesOut(w.last.binding) && p.take(ctx, w, n.name) {
			w.tried, p.next = n.name, n.name
			return n.name
		}
	}
	w.searched = p.version
	return ""
}

// rulesOut spares a search the full model for a node that plainly has no place for the pod.
// It remembers the last few shapes, as a workload's pods are refused one after the other.
func (p *published) rulesOut(b *binding) bool {
	if p == nil || p.room == nil || b.skipFit || !b.pod.mayNeedAlignment() {
		return false
	}
	if slices.Contains(p.ruledOut[:], b.pod.shape) {
		return true
	}
	if !p.room.RulesOut(b.object) {
		return false
	}
	copy(p.ruledOut[1:], p.ruledOut[:])
	p.ruledOut[0] = b.pod.shape
	return true
}

// take puts the pod on the node in this plan, if the scheduler, the kubelet and the rules would all have it there.
func (p *plan) take(ctx context.Context, w *waitingPod, name string) bool {
	n, b := p.prospect(name), w.last.binding
	if n.object == nil || n.object.DeletionTimestamp != nil || slices.Contains(n.tooSmall, b.pod.shape) && !b.skipFit ||
		!n.withinTotals(b) || !w.eligible(n.object) || !w.pin.allows(n.object) {
		return false
	}
	v, after := verdict{node: n.object, room: n.roomAfterArrivals()}, n.room
	if b.pod.mayNeedAlignment() && v.room != nil {
		v.fit, after = v.room.Place(b.object, n.object.Status.Allocatable)
	}
	if b.pod.mayNeedAlignment() && after == nil && !b.skipFit {
		n.tooSmall = append(n.tooSmall, b.pod.shape)
		return false
	}
	if p.options.Engine.RunsAt(input.AtBind) {
		if v.fit.Verdict == nrt.Fits {
			v.demand = v.room.Demand(b.object)
		}
		if p.denies(ctx, p.ruleInput(b.object, name, v)) {
			return false
		}
	}
	n.room = after
	n.count(b.pod)
	return true
}

func (p *plan) prospect(name string) *prospect {
	if known := p.prospects[name]; known != nil {
		return known
	}
	next := &prospect{requested: map[corev1.ResourceName]int64{}}
	p.prospects[name] = next
	c := p.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[name]
	if n == nil {
		return next
	}
	room, outstanding, unknown := n.survey(p.now)
	if next.object = n.object; unknown == "" {
		next.room = room
	}
	maps.Copy(next.requested, n.requested)
	for _, bound := range outstanding {
		next.arriving = append(next.arriving, &pod{shape: bound.shape}) // A bound pod may be read only under the lock.
	}
	coming := c.reservedLocked(name, p.now)
	for _, nominated := range n.nominated {
		planned := p.waiting[nominated.uid] != nil && nominated.unbound.nominatedByUs
		if !planned && !slices.ContainsFunc(coming, func(other *pod) bool { return other.uid == nominated.uid }) {
			coming = append(coming, nominated)
		}
	}
	for _, other := range coming {
		if next.count(other); other.mayNeedAlignment() {
			next.arriving = append(next.arriving, other)
		}
	}
	return next
}

func (n *prospect) count(p *pod) {
	for _, r := range p.requests {
		n.requested[r.resource.Value()] += r.milli
	}
}

func (n *prospect) withinTotals(b *binding) bool {
	for _, r := range b.pod.requests {
		allocatable, listed := n.object.Status.Allocatable[r.resource.Value()]
		servedByClaim := !listed && b.object.Status.ExtendedResourceClaimStatus != nil
		if !servedByClaim && n.requested[r.resource.Value()]+r.milli > allocatable.MilliValue() {
			return false
		}
	}
	return true
}

func (n *prospect) roomAfterArrivals() *nrt.Room {
	for _, p := range n.arriving {
		if n.room != nil {
			_, n.room = n.room.Place(p.shapeObject(), n.object.Status.Allocatable)
		}
	}
	n.arriving = nil
	return n.room
}

// setNominees replaces one plan's nominees with the next one's.
func (c *cluster) setNominees(before, next map[string][]*corev1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, plan := range []map[string][]*corev1.Pod{before, next} {
		for name := range plan {
			if n := c.nodes[name]; n != nil && !slices.Equal(n.nominees, next[name]) {
				c.changeNodeLocked(name, func(n *node) { n.nominees = next[name] })
			}
		}
	}
}
