package kube

import (
	"fmt"

	"k8s.io/client-go/tools/cache"
)

// store is the side of a [Set] that the reflector writes to.
type store[T Object] struct{ *Set[T] }

func (s store[T]) reduced(object any) (key string, item T, err error) {
	item, ok := object.(T)
	if !ok {
		return "", item, fmt.Errorf("unexpected %T in a watch", object)
	}
	s.Reduce(item)
	return cache.MetaObjectToName(item).String(), item, nil
}

// Transformer reduces a streamed list as it arrives, so that it is never held whole.
func (s store[T]) Transformer() cache.TransformFunc {
	return func(object any) (any, error) {
		_, item, err := s.reduced(object)
		return item, err
	}
}

func (s store[T]) Add(object any) error { return s.Update(object) }

func (s store[T]) Update(object any) error {
	key, item, err := s.reduced(object)
	if err != nil {
		return err
	}
	if old, ok := s.Get(key); ok && s.Same(old, item) {
		return nil
	}
	s.change(func() { s.items[key] = item })
	return nil
}

func (s store[T]) Delete(object any) error {
	key, _, err := s.reduced(object)
	if err == nil {
		s.change(func() { delete(s.items, key) })
	}
	return err
}

func (s store[T]) Replace(objects []any, _ string) error {
	items := make(map[string]T, len(objects))
	for _, object := range objects {
		key, item, err := s.reduced(object)
		if err != nil {
			return err
		}
		items[key] = item
	}
	s.change(func() { s.items, s.failed = items, nil })
	return nil
}

func (store[T]) Resync() error { return nil }

func (s store[T]) change(apply func()) {
	s.mu.Lock()
	apply()
	s.mu.Unlock()
	s.Changed()
}
