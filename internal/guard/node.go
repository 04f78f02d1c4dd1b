package guard

import (
	"errors"
	"slices"
	"time"
	"unique"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/nrt"
)

// staleAfter is how long a room may disagree with its node's pods. An agent writes only when
// something changes, so such a disagreement is the only sign that it has stopped.
const staleAfter = 30 * time.Second

// Why the guard cannot tell whether a pod fits. These are values of metrics' labels.
const (
	unknownNoRoom     = "no_room"
	unknownFormat     = "format"
	unknownDigest     = "digest"
	unknownUnmodelled = "unmodelled"
	unknownStale      = "stale"
	unknownPod        = "pod"
	unknownWatch      = "watch"
	unknownNoLeader   = "no_leader"
)

// node is all that is known under one node's name. It belongs to the cluster, under its lock.
type node struct {
	name string
	// object and published are nil while the API server has no Node, or no NodeResourceTopology.
	object    *corev1.Node
	published *published
	// pods are bound here, and nominated are unbound pods whose status names this node.
	pods, nominated []*pod
	// requested is the sum of the bound pods' requests.
	requested map[corev1.ResourceName]int64
	// departedSince is when the room began to list a pod that has finished or gone. It is zero if it lists none.
	departedSince time.Time
	// terminatedAt is when a pod in the room was last told to stop, since the room was written.
	terminatedAt time.Time
	// nominees are the waiting pods that the guard means to send here.
	nominees []*corev1.Pod
	// version is the cluster's version at the node's last change.
	version uint64
}

// published is what a NodeResourceTopology says: a room, or why it has none.
type published struct {
	room            *nrt.Room
	unknown         string
	owner           types.UID
	resourceVersion string
	// ruledOut has shapes of pods that do not fit the room. It belongs to the steerer.
	ruledOut [8]unique.Handle[string]
}

func reduceTopology(object *v1alpha2.NodeResourceTopology) *published {
	room, err := nrt.ReadRoom(object)
	p := &published{room: room, resourceVersion: object.ResourceVersion}
	switch {
	case errors.Is(err, nrt.ErrRoomFormat):
		p.unknown = unknownFormat
	case errors.Is(err, nrt.ErrRoomOutdated):
		p.unknown = unknownDigest
	case err != nil:
		p.unknown = unknownNoRoom
	}
	for _, owner := range object.OwnerReferences {
		if owner.Kind == "Node" {
			p.owner = owner.UID
		}
	}
	return p
}

func reduceNode(object *corev1.Node) *corev1.Node {
	object.ManagedFields = nil
	object.Status = corev1.NodeStatus{Allocatable: object.Status.Allocatable, Conditions: object.Status.Conditions}
	for i, condition := range object.Status.Conditions {
		object.Status.Conditions[i] = corev1.NodeCondition{Type: condition.Type, Status: condition.Status}
	}
	return object
}

// room returns the published room, or why there is none.
func (n *node) room() (room *nrt.Room, unknown string) {
	switch {
	case n == nil || n.published == nil:
		return nil, unknownNoRoom
	case n.object != nil && n.published.owner != "" && n.published.owner != n.object.UID:
		return nil, unknownNoRoom // It describes an earlier machine of this name, and awaits garbage collection.
	}
	return n.published.room, n.published.unknown
}

// survey returns the bound pods that would hold something exclusive and that the room does not account for.
// Unknown says why the room, which may still be returned, is no ground for a verdict.
func (n *node) survey(now time.Time) (room *nrt.Room, outstanding []*pod, unknown string) {
	if room, unknown = n.room(); room == nil {
		return nil, nil, unknown
	}
	if room.Unknown() != "" {
		return room, nil, unknownUnmodelled
	}
	if !n.departedSince.IsZero() && now.Sub(n.departedSince) > staleAfter {
		return room, nil, unknownStale
	}
	for _, p := range n.pods {
		if p.inRoom || !p.mayNeedAlignment() || p.terminating && (p.wasInRoom || p.started) {
			continue
		}
		// The kubelet may take back what only a plain init container had, while the pod runs on.
		if demand := room.Demand(p.shapeObject()); !demand.Aligned || p.started && !demand.Lasting {
			continue
		}
		if now.Sub(p.missingSince) > staleAfter {
			return room, nil, unknownStale
		}
		outstanding = append(outstanding, p)
	}
	return room, outstanding, ""
}

func (n *node) publish(next *published, now time.Time) {
	hadRoom := n.published != nil && n.published.room != nil && n.published.room.Unknown() == ""
	n.published, n.departedSince, n.terminatedAt = next, time.Time{}, time.Time{}
	for _, p := range n.pods {
		if p.inRoom || !hadRoom {
			p.missingSince = now
		}
		n.lookUp(p)
	}
	n.noteDepartures(now)
}

func (n *node) lookUp(p *pod) {
	p.inRoom = n.published != nil && n.published.room != nil && n.published.room.Accounts(p.kubeletUID)
	p.wasInRoom = p.wasInRoom || p.inRoom
}

func (n *node) noteDepartures(now time.Time) {
	departed := 0
	if n.published != nil && n.published.room != nil {
		departed = n.published.room.Pods()
	}
	for _, p := range n.pods {
		if p.inRoom {
			departed--
		}
	}
	switch {
	case departed <= 0:
		n.departedSince = time.Time{}
	case n.departedSince.IsZero():
		n.departedSince = now
	}
}

func (n *node) add(p *pod) {
	if p.unbound != nil {
		n.nominated = append(n.nominated, p)
		return
	}
	p.node, n.pods = n.name, append(n.pods, p) // One copy of the name serves all of the node's pods.
	n.lookUp(p)
	for _, r := range p.requests {
		n.requested[r.resource.Value()] += r.milli
	}
}

func (n *node) remove(p *pod) {
	same := func(other *pod) bool { return other == p }
	if p.unbound != nil {
		n.nominated = slices.DeleteFunc(n.nominated, same)
		return
	}
	n.pods = slices.DeleteFunc(n.pods, same)
	for _, r := range p.requests {
		n.requested[r.resource.Value()] -= r.milli
	}
}

func (n *node) empty() bool {
	return n.object == nil && n.published == nil && len(n.pods)+len(n.nominated) == 0
}
