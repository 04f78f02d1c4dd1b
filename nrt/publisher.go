package nrt

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/wake"
)

var errUnpublished = errors.New("nothing has been published yet")

// Publisher is the one writer of a node's object. It never deletes it.
type Publisher struct {
	// Wrote, if set before Run, is told the outcome of each write.
	Wrote func(took time.Duration, err error)
	// Changed, if set before Run, is called when the result of Err changes. It must not block.
	Changed func()

	client  *objectClient
	wake    wake.Signal
	desired atomic.Pointer[v1alpha2.NodeResourceTopology]
	err     atomic.Pointer[error]
	seen    kube.Set[*metav1.PartialObjectMetadata]

	// The rest belongs to the goroutine that publishes.

	// live is the stored object, or nil if it has to be read.
	live *v1alpha2.NodeResourceTopology
	// ours is the content that was last known to be stored, and sent is the last that may have been.
	ours, sent *v1alpha2.NodeResourceTopology
	// versions are the latest resource versions that were read or written.
	versions []string
	rivalry  rivalry
	// keepOwners says that the API server has refused to let us change the object's owners.
	keepOwners bool
	// changedOwners says that the last attempt tried to.
	changedOwners bool
}

// NewPublisher returns the publisher for the named node.
func NewPublisher(config *rest.Config, node string) (*Publisher, error) {
	client, err := newObjectClient(config, node)
	if err != nil {
		return nil, err
	}
	p := &Publisher{client: client, wake: wake.New(), Wrote: func(time.Duration, error) {}, Changed: func() {}}
	p.err.Store(&errUnpublished)
	p.seen.Reduce = func(object *metav1.PartialObjectMetadata) { object.ManagedFields = nil }
	p.seen.Same = func(a, b *metav1.PartialObjectMetadata) bool { return a.ResourceVersion == b.ResourceVersion }
	p.seen.Changed = p.wake.Raise
	return p, nil
}

// Set replaces the object to publish, and never waits. Nil stops all writing, for when the truth is not known.
func (p *Publisher) Set(object *v1alpha2.NodeResourceTopology) {
	p.desired.Store(object)
	p.wake.Raise()
}

// Err says why the stored object is not the one that was set, or returns nil.
func (p *Publisher) Err() error { return *p.err.Load() }

// Run keeps the stored object equal to the newest one set, until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	go p.seen.Run(ctx, p.client.listWatch(), &metav1.PartialObjectMetadata{})
	backoff := kube.Backoff()
	var recheck <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		case <-recheck:
		}
		desired := p.desired.Load()
		if desired == nil {
			continue
		}
		p.forgetLiveIfChanged()
		err := p.Publish(ctx, desired)
		p.report(err)
		if _, rival := errors.AsType[*rivalError](err); rival || err == nil {
			backoff, recheck = kube.Backoff(), nil
			if rival {
				recheck = time.After(time.Until(p.rivalry.until))
			}
			continue
		}
		wake.Sleep(ctx, backoff.Step())
		p.wake.Raise()
	}
}

func (p *Publisher) report(err error) {
	if old := *p.err.Swap(&err); fmt.Sprint(old) != fmt.Sprint(err) {
		p.Changed()
	}
}

// forgetLiveIfChanged takes the watch as a hint that someone else has written or deleted the object.
func (p *Publisher) forgetLiveIfChanged() {
	seen, err := p.seen.All()
	if errors.Is(err, kube.ErrNotYet) {
		return
	}
	if object, ok := seen[p.client.name]; err != nil || !ok || !slices.Contains(p.versions, object.ResourceVersion) {
		p.live = nil
	}
}

// Publish stores one object, unless it is there already. Do not call it beside Run.
func (p *Publisher) Publish(ctx context.Context, desired *v1alpha2.NodeResourceTopology) error {
	err := p.attempt(ctx, desired)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		err = p.attempt(ctx, desired)
	}
	// Under OwnerReferencesPermissionEnforcement, changing the owners takes the right to delete.
	// The content matters more, and if the old owner's removal deletes the object, the next one is ours.
	if apierrors.IsForbidden(err) && p.changedOwners {
		p.keepOwners = true
		err = p.attempt(ctx, desired)
		p.keepOwners = !apierrors.IsForbidden(err)
	}
	if apierrors.IsNotFound(err) {
		return errors.New("waiting for the CRD noderesourcetopologies.topology.node.k8s.io; install it, for example with the chart")
	}
	return err
}

func (p *Publisher) attempt(ctx context.Context, desired *v1alpha2.NodeResourceTopology) error {
	p.changedOwners = false
	if p.live == nil {
		if err := p.read(ctx); err != nil {
			return err
		}
	}
	if p.rivalry.yielding(time.Now()) {
		return p.rivalry.err()
	}
	exists := p.live.ResourceVersion != ""
	if next := takeOver(p.live, desired, exists && p.keepOwners); next != nil {
		p.changedOwners = exists && !reflect.DeepEqual(p.live.OwnerReferences, next.OwnerReferences)
		start := time.Now()
		p.live, p.sent = nil, next
		err := p.client.write(ctx, next)
		p.Wrote(time.Since(start), err)
		if err != nil {
			return fmt.Errorf("writing the NodeResourceTopology: %w", err)
		}
		p.remember(next)
	}
	p.ours = p.live
	return p.rivalry.written(time.Now())
}

func (p *Publisher) read(ctx context.Context) error {
	live, err := p.client.get(ctx)
	switch {
	case apierrors.IsNotFound(err):
		p.rivalry = rivalry{} // Removing another exporter often deletes its object.
		live = &v1alpha2.NodeResourceTopology{}
	case err != nil:
		return fmt.Errorf("reading the NodeResourceTopology: %w", err)
	case p.ours != nil && !SameContent(live, p.ours) && !SameContent(live, p.sent):
		p.rivalry.overwritten(kube.LastWriter(live.ManagedFields), time.Now())
		p.ours = live
	}
	p.remember(live)
	return nil
}

func (p *Publisher) remember(live *v1alpha2.NodeResourceTopology) {
	const kept = 16 // The watch may be a few writes behind.
	p.live = live
	p.versions = append(p.versions[max(len(p.versions)-kept, 0):], live.ResourceVersion)
}
