package kube

import (
	"context"
	"log/slog"
	"maps"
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

// Resource is an API resource that a cluster may not serve.
type Resource struct {
	Group, Name string
	// Versions are tried in order.
	Versions      []string
	FieldSelector string
	// OnChange is called when [Optional.Objects] has changed. It must not block.
	OnChange func()
	// Pause is the least time between two looks for an absent resource.
	Pause time.Duration
}

// Optional follows a [Resource]. Where that is absent nothing is logged,
// and nothing more is asked until the caller has a reason.
type Optional struct {
	Resource
	client dynamic.Interface
	logger *slog.Logger
	wanted wake.Signal

	mu    sync.Mutex
	set   *Set[*unstructured.Unstructured]
	known bool
}

// WatchOptional looks for the resource, and follows it until ctx ends.
func WatchOptional(ctx context.Context, client dynamic.Interface, resource Resource, logger *slog.Logger) *Optional {
	w := &Optional{Resource: resource, client: client, logger: logger, wanted: wake.New()}
	go w.run(ctx)
	return w
}

// Want asks for another look, if the resource was absent. It does not block.
func (w *Optional) Want() { w.wanted.Raise() }

// Objects returns the objects, sorted by name and not to be changed. Known is false until they
// have been listed, or the resource has been found absent.
func (w *Optional) Objects() (objects []map[string]any, known bool) {
	w.mu.Lock()
	set, known := w.set, w.known
	w.mu.Unlock()
	if set == nil {
		return nil, known
	}
	all, _ := set.All() // While the API server is away, the last known objects are the best answer.
	for _, key := range slices.Sorted(maps.Keys(all)) {
		objects = append(objects, all[key].Object)
	}
	return objects, known
}

// use makes a set the source of [Optional.Objects]. Nil stands for an absent resource.
func (w *Optional) use(set *Set[*unstructured.Unstructured]) {
	w.mu.Lock()
	stillAbsent := w.known && set == nil && w.set == nil
	w.set, w.known = set, true
	w.mu.Unlock()
	if !stillAbsent {
		w.OnChange()
	}
}

func (w *Optional) run(ctx context.Context) {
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
		w.use(nil)
		wake.Sleep(ctx, w.Pause)
		w.wanted.Wait(ctx)
	}
}

// find returns the first version that is served.
func (w *Optional) find(ctx context.Context) (served dynamic.ResourceInterface, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience{}.orDefault().answer)
	defer cancel()
	for _, version := range w.Versions {
		served = w.client.Resource(schema.GroupVersionResource{Group: w.Group, Version: version, Resource: w.Name})
		// Version 0 is answered from the API server's cache.
		_, err = served.List(ctx, metav1.ListOptions{FieldSelector: w.FieldSelector, Limit: 1, ResourceVersion: "0"})
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	return served, err
}

// follow returns when the version is no longer served, as after an upgrade or the removal of a CRD.
func (w *Optional) follow(ctx context.Context, served dynamic.ResourceInterface) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cancelIfGone := func(err error) error {
		if apierrors.IsNotFound(err) {
			cancel()
		}
		return err
	}
	set := &Set[*unstructured.Unstructured]{
		Reduce: func(object *unstructured.Unstructured) {
			object.SetManagedFields(nil)
			object.SetAnnotations(nil)
		},
		Same: func(_, _ *unstructured.Unstructured) bool { return false },
	}
	set.Changed = func() {
		if set.Err() == nil {
			w.use(set)
		}
	}
	set.Run(ctx, cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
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
	}, w.client), &unstructured.Unstructured{})
}
