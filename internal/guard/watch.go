package guard

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/topokeeper/topokeeper/internal/kube"
)

// unfinished makes a pod that succeeds or fails look deleted, as it does to the scheduler.
const unfinished = "status.phase!=Succeeded,status.phase!=Failed"

func (g *Guard) watch(ctx context.Context, running *sync.WaitGroup) {
	c, logger := g.cluster, g.options.Logger
	running.Go(func() {
		mirrorInto(c, logger, podsResource, reducePod, c.setPodLocked, maps.Keys(c.pods)).
			Run(ctx, listWatch(g.reads.Pods(""), unfinished), &corev1.Pod{})
	})
	running.Go(func() {
		mirrorInto(c, logger, nodesResource, reduceNode, c.setNodeLocked, maps.Keys(c.nodes)).
			Run(ctx, listWatch(g.reads.Nodes(), ""), &corev1.Node{})
	})
	running.Go(func() {
		mirrorInto(c, logger, topologiesResource, reduceTopology, c.setTopologyLocked, maps.Keys(c.nodes)).
			Run(ctx, listWatch(g.reads.Topologies(), ""), &v1alpha2.NodeResourceTopology{})
	})
	running.Go(func() {
		mirrorInto(c, logger, namespacesResource, (*corev1.Namespace).GetLabels, c.setNamespaceLocked, maps.Keys(c.namespaceLabels)).
			Run(ctx, listWatch(g.reads.Namespaces(), ""), &corev1.Namespace{})
	})
}

// mirrorInto returns a mirror that calls set under the cluster's lock, with the zero value for an object that is gone.
// Keys yields those that the cluster may hold of this resource.
func mirrorInto[O kube.Object, T any](c *cluster, logger *slog.Logger, resource string, reduce func(O) T, set func(string, T, time.Time), keys iter.Seq[string]) *kube.Mirror[O, T] {
	var gone T
	update := func(key string, item T) {
		c.mu.Lock()
		defer c.mu.Unlock()
		set(key, item, time.Now())
	}
	return &kube.Mirror[O, T]{
		Paged: true, Reduce: reduce, Update: update,
		Delete: func(key string) { update(key, gone) },
		Replace: func(items map[string]T) {
			c.mu.Lock()
			known := slices.Collect(keys)
			c.mu.Unlock()
			for _, key := range known {
				if _, listed := items[key]; !listed {
					update(key, gone)
				}
			}
			for key, item := range items {
				update(key, item)
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.failures, resource)
			logger.Info("listed", "resource", resource, "count", len(items))
		},
		Failed: func(err error) {
			c.mu.Lock()
			defer c.mu.Unlock()
			if before := c.failures[resource]; (before == nil || errors.Is(before, kube.ErrNotYet)) && !errors.Is(err, context.Canceled) {
				logger.Warn("no pod is checked for fit until this watch is back", "resource", resource, "error", err)
			}
			c.failures[resource] = err
		},
	}
}

type collection[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func listWatch[L runtime.Object](client collection[L], fieldSelector string) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = fieldSelector
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = fieldSelector
			return client.Watch(ctx, options)
		},
	}
}
