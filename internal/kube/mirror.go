package kube

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// pageSize is the number of objects that a paged mirror holds whole at one time.
const pageSize = 500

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

// Mirror lists and watches API objects, and hands over what Reduce keeps of each.
// A key is "namespace/name", or the name of an object that has no namespace.
type Mirror[O Object, T any] struct {
	Reduce func(O) T
	// Replace is given a whole list. It is also the sign that the mirror has caught up after a failure.
	Replace func(items map[string]T)
	Update  func(key string, item T)
	Delete  func(key string)
	// Failed says that the items may be out of date, until the next Replace.
	Failed func(error)
	// Paged reads every list in pages, for a collection too large to hold whole.
	// Otherwise the API server may answer from its cache, in one piece.
	Paged bool

	patience patience
}

// Run follows source until ctx ends. Kind is an empty object of the mirrored type.
func (m *Mirror[O, T]) Run(ctx context.Context, source cache.ListerWatcher, kind O) {
	requests := &deadlines{source: cache.ToListerWatcherWithContext(source), patience: m.patience.orDefault(), stalled: m.Failed}
	reducing := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			if m.Paged {
				options.Limit, options.ResourceVersion, options.ResourceVersionMatch = pageSize, "", ""
			}
			list, err := requests.list(ctx, options)
			if err != nil {
				m.Failed(err)
				return nil, err
			}
			return m.reduceList(list)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			w, err := requests.watch(ctx, options)
			if err == nil || options.SendInitialEvents != nil && !utilnet.IsConnectionRefused(err) && !errors.Is(err, errStalled) {
				return w, err // A server that cannot stream its list is asked for a plain one next.
			}
			m.Failed(err)
			// Hiding the cause makes the reflector list again, and only a list shows that the copy has caught up.
			return nil, errors.New(err.Error())
		},
	}
	// Callers report the error once, where the reflector would log every retry.
	quiet := logr.Discard()
	options := cache.ReflectorOptions{Name: fmt.Sprintf("%T", kind), Logger: &quiet, Backoff: Backoff()}
	cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(reducing, source), kind, store[O, T]{m}, options).RunWithContext(klog.NewContext(ctx, quiet))
}

// reduced carries an item through the reflector, which wants objects with names.
type reduced[T any] struct {
	name cache.ObjectName
	item T
}

func (*reduced[T]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (r *reduced[T]) DeepCopyObject() runtime.Object { return r }
func (r *reduced[T]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: r.name.Namespace, Name: r.name.Name}
}

func (m *Mirror[O, T]) reduce(object any) (*reduced[T], error) {
	switch object := object.(type) {
	case *reduced[T]:
		return object, nil
	case O:
		return &reduced[T]{cache.MetaObjectToName(object), m.Reduce(object)}, nil
	}
	return nil, fmt.Errorf("unexpected %T in a list or watch", object)
}

func (m *Mirror[O, T]) reduceList(list runtime.Object) (runtime.Object, error) {
	position, err := meta.ListAccessor(list)
	if err != nil {
		return nil, err
	}
	out := &internalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
	// Each object is copied out of the list, so that an item that points to one does not keep them all.
	return out, meta.EachListItemWithAlloc(list, func(object runtime.Object) error {
		r, err := m.reduce(object)
		out.Items = append(out.Items, r)
		return err
	})
}

// store is the side of a [Mirror] that the reflector writes to.
type store[O Object, T any] struct{ mirror *Mirror[O, T] }

// Transformer reduces a streamed list as it arrives, so that it is never held whole.
func (s store[O, T]) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return s.mirror.reduce(object) }
}

func (s store[O, T]) Add(object any) error { return s.Update(object) }

func (s store[O, T]) Update(object any) error {
	r, err := s.mirror.reduce(object)
	if err == nil {
		s.mirror.Update(r.name.String(), r.item)
	}
	return err
}

func (s store[O, T]) Delete(object any) error {
	key, err := cache.MetaNamespaceKeyFunc(object)
	if err == nil {
		s.mirror.Delete(key)
	}
	return err
}

func (s store[O, T]) Replace(objects []any, _ string) error {
	items := make(map[string]T, len(objects))
	for _, object := range objects {
		r, err := s.mirror.reduce(object)
		if err != nil {
			return err
		}
		items[r.name.String()] = r.item
	}
	s.mirror.Replace(items)
	return nil
}

func (store[O, T]) Resync() error { return nil }
