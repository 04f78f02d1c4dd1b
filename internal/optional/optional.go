// Package optional watches API resources that a cluster may not serve. Where one is
// absent nothing is logged, and nothing more is asked until the caller has a reason.
package optional

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/topokeeper/topokeeper/internal/wake"
)

// Resource is what to watch.
type Resource struct {
	Group, Name string
	// Versions are tried in order.
	Versions      []string
	FieldSelector string
	// OnChange is called when [Watch.Objects] has changed. It must not block.
	OnChange func()
	// Pause is the least time between two looks for an absent resource.
	Pause time.Duration
}

// Watch follows one resource.
type Watch struct {
	Resource
	client dynamic.Interface
	logger *slog.Logger
	wanted wake.Signal

	mu      sync.Mutex
	store   cache.Store
	settled bool
}

// Start looks for the resource, and follows it until ctx ends.
func Start(ctx context.Context, client dynamic.Interface, resource Resource, logger *slog.Logger) *Watch {
	w := &Watch{Resource: resource, client: client, logger: logger, wanted: wake.New()}
	go w.run(ctx)
	return w
}

// Want asks for another look, if the resource was absent. It does not block.
func (w *Watch) Want() { w.wanted.Raise() }

// Objects returns the objects, sorted by name and not to be changed. Known is false until they
// have been listed, or the resource has been found absent.
func (w *Watch) Objects() (objects []map[string]any, known bool) {
	w.mu.Lock()
	store, known := w.store, w.settled
	w.mu.Unlock()
	if store == nil {
		return nil, known
	}
	for _, key := range slices.Sorted(slices.Values(store.ListKeys())) {
		item, _, _ := store.GetByKey(key)
		if object, ok := item.(*unstructured.Unstructured); ok {
			objects = append(objects, object.Object)
		}
	}
	return objects, known
}

func (w *Watch) settle(store cache.Store) {
	w.mu.Lock()
	changed := !w.settled || store != w.store
	w.store, w.settled = store, true
	w.mu.Unlock()
	if changed {
		w.OnChange()
	}
}

func (w *Watch) run(ctx context.Context) {
	retry := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.5, Steps: 10, Cap: time.Minute}
	for backoff := retry; ctx.Err() == nil; {
		served, err := w.find(ctx)
		switch {
		case err == nil:
			backoff = retry
			w.follow(ctx, served)
			wake.Sleep(ctx, backoff.Step())
			continue
		case apierrors.IsForbidden(err):
			w.logger.Warn("rules will not see this resource; grant list and watch on it", "resource", w.Name+"."+w.Group, "error", err)
		case !apierrors.IsNotFound(err):
			// The API server is away, which is not this package's news.
			wake.Sleep(ctx, backoff.Step())
			continue
		}
		w.settle(nil)
		wake.Sleep(ctx, w.Pause)
		w.wanted.Wait(ctx)
	}
}

// find returns the first version that is served.
func (w *Watch) find(ctx context.Context) (served dynamic.ResourceInterface, err error) {
	for _, version := range w.Versions {
		served = w.client.Resource(schema.GroupVersionResource{Group: w.Group, Version: version, Resource: w.Name})
		// Version 0 is answered from the API server's cache.
		_, err = served.List(ctx, metav1.ListOptions{FieldSelector: w.FieldSelector, Limit: 1, ResourceVersion: "0", TimeoutSeconds: new(int64(30))})
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	return served, err
}

// follow returns when the version is no longer served, as after an upgrade or the removal of a CRD.
func (w *Watch) follow(ctx context.Context, served dynamic.ResourceInterface) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cancelIfGone := func(err error) error {
		if apierrors.IsNotFound(err) {
			cancel()
			return context.Canceled
		}
		return err
	}
	store, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.FieldSelector = w.FieldSelector
				list, err := served.List(ctx, options)
				return list, cancelIfGone(err)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.FieldSelector = w.FieldSelector
				events, err := served.Watch(ctx, options)
				return events, cancelIfGone(err)
			},
		}, w.client),
		ObjectType: &unstructured.Unstructured{},
		Transform: func(item any) (any, error) {
			if object, ok := item.(*unstructured.Unstructured); ok {
				object.SetManagedFields(nil)
				object.SetAnnotations(nil)
			}
			return item, nil
		},
		Handler: cache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(_ any, initial bool) {
				if !initial {
					w.OnChange()
				}
			},
			UpdateFunc: func(_, _ any) { w.OnChange() },
			DeleteFunc: func(any) { w.OnChange() },
		},
	})
	var running sync.WaitGroup
	running.Go(func() { controller.RunWithContext(ctx) })
	if cache.WaitForCacheSync(ctx.Done(), controller.HasSynced) {
		w.settle(store)
	}
	running.Wait()
}
