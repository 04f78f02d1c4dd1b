package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// ErrNotYet is the error of a set whose first list has not come back.
var ErrNotYet = errors.New("waiting for the API server's first answer")

// Backoff paces retries against the API server. Its longest wait, 2 s, bounds the
// time to recover, and its jitter keeps a fleet from returning in step.
func Backoff() *wait.Backoff {
	return &wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 1, Cap: time.Second, Steps: math.MaxInt32}
}

// Object is a pointer to an API type.
type Object interface {
	runtime.Object
	metav1.Object
}

// Set is a reduced copy of some API objects, which knows when it cannot be trusted.
// It holds them by "namespace/name", or by name if they have no namespace.
type Set[T Object] struct {
	// Reduce strips an object in place. It must leave the name, the namespace and the resource version.
	Reduce func(T)
	// Same says that an update is of no interest.
	Same func(a, b T) bool
	// Changed is called after a change of the objects or of the error. It must not block.
	Changed func()

	mu     sync.RWMutex
	items  map[string]T
	failed error
}

// Get returns the last known state of one object, which must not be changed.
func (s *Set[T]) Get(key string) (T, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	item, ok := s.items[key]
	return item, ok
}

// All returns the last known objects, with an error if they may be out of date.
func (s *Set[T]) All() (map[string]T, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.items), s.err()
}

// Err says why the objects may be out of date, or returns nil.
func (s *Set[T]) Err() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.err()
}

func (s *Set[T]) err() error {
	if s.items == nil && s.failed == nil {
		return ErrNotYet
	}
	return s.failed
}

// Run fills the set from source until ctx ends. Kind is an empty object of the set's type.
func (s *Set[T]) Run(ctx context.Context, source cache.ListerWatcher, kind T) {
	requests := cache.ToListerWatcherWithContext(source)
	guarded := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := requests.ListWithContext(ctx, options)
			return list, s.fail(err)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			w, err := requests.WatchWithContext(ctx, options)
			if err == nil || options.SendInitialEvents != nil && !utilnet.IsConnectionRefused(err) {
				return w, err // A server that cannot stream its list is asked for a plain one next.
			}
			// Hiding the cause makes the reflector list again, and only a list shows that the copy has caught up.
			return nil, errors.New(s.fail(err).Error())
		},
	}
	// Callers report the error once, where the reflector would log every retry.
	quiet := logr.Discard()
	options := cache.ReflectorOptions{Name: fmt.Sprintf("%T", kind), Logger: &quiet, Backoff: Backoff()}
	cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(guarded, source), kind, store[T]{s}, options).RunWithContext(klog.NewContext(ctx, quiet))
}

func (s *Set[T]) fail(err error) error {
	if err == nil {
		return nil
	}
	s.mu.Lock()
	first := s.failed == nil
	s.failed = err
	s.mu.Unlock()
	if first {
		s.Changed()
	}
	return err
}
