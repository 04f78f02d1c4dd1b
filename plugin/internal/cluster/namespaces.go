package cluster

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/wake"
)

// forbiddenPause is the time between attempts where the agent may not read namespaces.
const forbiddenPause = 10 * time.Minute

// namespaces has the labels of all namespaces, so that a pod's are there before its first container is.
type namespaces struct {
	mu     sync.RWMutex
	labels map[string]map[string]string
	// answered says that the API server has given the list, or has refused it.
	answered bool
}

// WatchNamespaces follows the namespaces' labels until ctx ends. It calls changed,
// which must not block, when those of a pod on this node may have changed.
func (c *Cluster) WatchNamespaces(ctx context.Context, logger *slog.Logger, changed func()) {
	n := &c.namespaces
	edit := func(apply func()) {
		n.mu.Lock()
		defer n.mu.Unlock()
		apply()
	}
	for ctx.Err() == nil {
		attempt, giveUp := context.WithCancel(ctx)
		mirror := kube.Mirror[*corev1.Namespace, map[string]string]{
			Reduce: func(namespace *corev1.Namespace) map[string]string { return namespace.Labels },
			Replace: func(all map[string]map[string]string) {
				edit(func() { n.labels, n.answered = all, true })
				changed()
			},
			Update: func(name string, labels map[string]string) {
				if !maps.Equal(c.NamespaceLabels(name), labels) {
					if edit(func() { n.labels[name] = labels }); c.hasPodIn(name) {
						changed()
					}
				}
			},
			Delete: func(name string) { edit(func() { delete(n.labels, name) }) },
			Failed: func(err error) {
				if apierrors.IsForbidden(err) && attempt.Err() == nil {
					logger.Warn("rules will not see namespaces' labels; grant list and watch on namespaces", "error", err)
					edit(func() { n.labels, n.answered = nil, true })
					giveUp()
				}
			},
		}
		mirror.Run(attempt, c.listWatch("namespaces", fields.Everything()), &corev1.Namespace{})
		giveUp()
		wake.Sleep(ctx, forbiddenPause)
	}
}

func (c *Cluster) hasPodIn(namespace string) bool {
	pods, _ := c.pods.All() // The last known pods are the best answer.
	for key := range pods {
		if strings.HasPrefix(key, namespace+"/") {
			return true
		}
	}
	return false
}

// NamespaceLabels returns nil if they are not known. The API server gives every namespace at least one label.
func (c *Cluster) NamespaceLabels(namespace string) map[string]string {
	if c == nil {
		return nil
	}
	c.namespaces.mu.RLock()
	defer c.namespaces.mu.RUnlock()
	return c.namespaces.labels[namespace]
}

// AwaitsNamespaces says that the first answer about namespaces is still to come.
func (c *Cluster) AwaitsNamespaces() bool {
	if c == nil {
		return false
	}
	c.namespaces.mu.RLock()
	defer c.namespaces.mu.RUnlock()
	return !c.namespaces.answered
}
