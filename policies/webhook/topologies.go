package webhook

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/policies"
)

var (
	topologies       = schema.GroupResource{Group: "kueue.x-k8s.io", Resource: "topologies"}
	topologyVersions = []string{"v1beta2", "v1beta1", "v1alpha1"}
)

// Topologies returns the Topologies that bear on some pod sets. It must not block.
type Topologies func([]policies.PodSet) []map[string]any

// WatchTopologies follows Kueue's Topologies until ctx ends.
// Without Kueue it looks again only when it sees one of Kueue's annotations.
func WatchTopologies(ctx context.Context, client dynamic.Interface, logger *slog.Logger) Topologies {
	var current atomic.Pointer[policies.Topologies]
	current.Store(policies.NewTopologies(nil))
	changed := wake.New()
	watch := kube.WatchOptional(ctx, client, kube.Resource{
		Group: topologies.Group, Name: topologies.Resource, Versions: topologyVersions,
		Pause: 10 * time.Second, OnChange: changed.Raise,
	}, logger)
	go func() {
		for changed.Wait(ctx) {
			objects, _ := watch.Objects()
			current.Store(policies.NewTopologies(objects))
		}
	}()
	return func(sets []policies.PodSet) []map[string]any {
		if slices.ContainsFunc(sets, mentionsKueue) {
			watch.Want()
		}
		return current.Load().For(sets)
	}
}

func mentionsKueue(set policies.PodSet) bool {
	for key := range set.Annotations {
		if strings.HasPrefix(key, "kueue.x-k8s.io/") {
			return true
		}
	}
	return false
}
