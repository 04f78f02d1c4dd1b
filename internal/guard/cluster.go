package guard

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/internal/kube"
)

// The watched resources.
const (
	podsResource       = "pods"
	nodesResource      = "nodes"
	namespacesResource = "namespaces"
	topologiesResource = "noderesourcetopologies"
)

// cluster is the guard's copy of the API server's objects, with the bindings that are under way.
// Its methods that say "locked" expect the caller to hold mu.
type cluster struct {
	mu sync.Mutex
	// pods are by "namespace/name".
	pods  map[string]*pod
	nodes map[string]*node
	// sorted has the nodes by name.
	sorted          []*node
	namespaceLabels map[string]map[string]string
	// failures has an entry for each resource whose copy may be out of date.
	failures map[string]error
	// version counts the changes of all nodes.
	version      uint64
	reservations []reservation
	waiters      []*binding
}

func newCluster() *cluster {
	c := &cluster{pods: map[string]*pod{}, nodes: map[string]*node{}, namespaceLabels: map[string]map[string]string{}, failures: map[string]error{}}
	for _, resource := range []string{podsResource, nodesResource, namespacesResource, topologiesResource} {
		c.failures[resource] = kube.ErrNotYet
	}
	return c
}

// outdated says why the copy cannot be trusted, or returns nil.
func (c *cluster) outdated() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.failures) == 0 {
		return nil
	}
	resource := slices.Min(slices.Collect(maps.Keys(c.failures)))
	return fmt.Errorf("watching %s: %w", resource, c.failures[resource])
}

// changeNodeLocked applies a change to the named node, which is known only while something refers to it.
func (c *cluster) changeNodeLocked(name string, change func(*node)) {
	position := func() int {
		i, _ := slices.BinarySearchFunc(c.sorted, name, func(n *node, name string) int { return strings.Compare(n.name, name) })
		return i
	}
	n := c.nodes[name]
	if n == nil {
		n = &node{name: name, requested: map[corev1.ResourceName]int64{}}
		c.nodes[name], c.sorted = n, slices.Insert(c.sorted, position(), n)
	}
	change(n)
	if n.empty() {
		i := position()
		c.sorted = slices.Delete(c.sorted, i, i+1)
		delete(c.nodes, name)
	}
	c.version++
	n.version = c.version
	c.wakeLocked(name)
}

// setNodeLocked, like the three that follow, takes nil for an object that is gone.
func (c *cluster) setNodeLocked(name string, object *corev1.Node, _ time.Time) {
	c.changeNodeLocked(name, func(n *node) { n.object = object })
}

func (c *cluster) setTopologyLocked(name string, next *published, now time.Time) {
	c.changeNodeLocked(name, func(n *node) {
		// A new list brings the same object again, which is no sign that its agent is alive.
		if n.published == nil || next == nil || n.published.resourceVersion != next.resourceVersion {
			n.publish(next, now)
		}
	})
}

func (c *cluster) setNamespaceLocked(name string, labels map[string]string, _ time.Time) {
	if c.namespaceLabels[name] = labels; labels == nil {
		delete(c.namespaceLabels, name)
	}
}

func (c *cluster) setPodLocked(key string, next *pod, now time.Time) {
	old := c.pods[key]
	stays := old != nil && next != nil && old.uid == next.uid
	if stays && old.node != "" {
		c.updateBoundLocked(old, next, now)
		return
	}
	if old != nil {
		delete(c.pods, key)
		c.changeNodeOfLocked(old, now, func(n *node) { n.remove(old) })
		if !stays {
			c.releaseLocked(old.uid)
		}
	}
	if next != nil {
		c.pods[key], next.missingSince = next, now
		c.changeNodeOfLocked(next, now, func(n *node) { n.add(next) })
		if next.node != "" {
			c.releaseLocked(next.uid) // From here on it is outstanding as a bound pod.
		}
	}
}

// updateBoundLocked ignores most updates, which are about the pod's containers.
func (c *cluster) updateBoundLocked(p, next *pod, now time.Time) {
	if p.started == next.started && p.terminating == next.terminating && p.shape == next.shape && slices.Equal(p.requests, next.requests) {
		return
	}
	c.changeNodeOfLocked(p, now, func(n *node) {
		if next.terminating && !p.terminating && p.inRoom {
			n.terminatedAt = now
		}
		n.remove(p)
		p.started, p.terminating, p.shape, p.requests = next.started, next.terminating, next.shape, next.requests
		n.add(p)
	})
}

// changeNodeOfLocked changes the node that a pod is bound or nominated to, if there is one.
func (c *cluster) changeNodeOfLocked(p *pod, now time.Time, change func(*node)) {
	name := p.node
	if p.unbound != nil {
		name = p.unbound.nominated
	}
	if name != "" {
		c.changeNodeLocked(name, func(n *node) {
			change(n)
			n.noteDepartures(now)
		})
	}
}

// unboundPod returns the pod of that name if it still waits for a node. Nothing changes such a pod.
func (c *cluster) unboundPod(key string) *pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.pods[key]; p != nil && p.unbound != nil {
		return p
	}
	return nil
}

func (c *cluster) labelsOf(namespace string) map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.namespaceLabels[namespace]
}

// eachNode calls visit, under the lock, for each node by name. It lets bindings in between the calls.
func (c *cluster) eachNode(visit func(*node)) {
	c.mu.Lock()
	nodes := slices.Clone(c.sorted)
	c.mu.Unlock()
	for _, n := range nodes {
		c.mu.Lock()
		visit(n)
		c.mu.Unlock()
	}
}
