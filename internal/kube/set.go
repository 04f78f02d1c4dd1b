package kube

import (
	"context"
	"errors"
	"maps"
	"sync"

	"k8s.io/client-go/tools/cache"
)

// ErrNotYet is the error of a set whose first list has not come back.
var ErrNotYet = errors.New("waiting for the API server's first answer")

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
	mirror := Mirror[T, T]{
		Reduce: func(object T) T {
			s.Reduce(object)
			return object
		},
		Replace: func(items map[string]T) { s.change(func() { s.items, s.failed = items, nil }) },
		Update: func(key string, item T) {
			if old, ok := s.Get(key); !ok || !s.Same(old, item) {
				s.change(func() { s.items[key] = item })
			}
		},
		Delete: func(key string) { s.change(func() { delete(s.items, key) }) },
		Failed: s.fail,
	}
	mirror.Run(ctx, source, kind)
}

func (s *Set[T]) change(apply func()) {
	s.mu.Lock()
	apply()
	s.mu.Unlock()
	s.Changed()
}

func (s *Set[T]) fail(err error) {
	s.mu.Lock()
	first := s.failed == nil
	s.failed = err
	s.mu.Unlock()
	if first {
		s.Changed()
	}
}
