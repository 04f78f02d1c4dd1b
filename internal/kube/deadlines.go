package kube

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

var errStalled = errors.New("the API server accepted a request and did not answer it; check it and any proxy before it")

// patience is how long a request may be silent.
type patience struct {
	// answer is for a list, for the start of a watch, and for each object of a streamed list.
	answer time.Duration
	// quiet is for a watch under way. The API server sends it a bookmark about once a minute.
	quiet time.Duration
}

func (p patience) orDefault() patience {
	return cmp.Or(p, patience{answer: 12 * time.Second, quiet: 100 * time.Second})
}

// deadlines ends the lists and watches that a server or a proxy accepts and never answers.
//
// A watch with nothing to report looks just like one that is lost. So after any trouble the next
// watch asks the server to end it soon, and only if that happens do watches run long again.
type deadlines struct {
	source   cache.ListerWatcherWithContext
	patience patience
	stalled  func(error)
	// suspect says that the last watch did not end as it was asked to, and mustList that changes may have been missed since.
	suspect, mustList atomic.Bool
}

func (d *deadlines) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, d.patience.answer, errStalled)
	defer cancel()
	d.mustList.Store(false)
	list, err := d.source.ListWithContext(ctx, options)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return list, nil
}

func (d *deadlines) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	streamsList := options.SendInitialEvents != nil
	if d.mustList.Swap(false) {
		return nil, errStalled
	}
	silence, wasSuspect := d.patience.quiet, d.suspect.Swap(true)
	if wasSuspect && !streamsList {
		silence, options.TimeoutSeconds = d.patience.answer, new(int64(max(1, d.patience.answer.Seconds()*2/3)))
	}
	due := time.Now().Add(time.Duration(*cmp.Or(options.TimeoutSeconds, new(int64))) * time.Second)
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(d.patience.answer, func() { cancel(errStalled) })
	source, err := d.source.WatchWithContext(ctx, options)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		cancel(nil)
		d.suspect.Store(wasSuspect || errors.Is(err, errStalled))
		return nil, err
	}
	events := make(chan watch.Event)
	w := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer source.Stop()
		defer cancel(nil)
		for {
			// A short watch, or a streamed list, owes an answer. A long watch may just lack bookmarks.
			limit := silence
			if streamsList {
				limit = d.patience.answer
			}
			timer.Reset(limit)
			select {
			case <-w.StopChan():
				return
			case event, open := <-source.ResultChan():
				timer.Stop()
				if errors.Is(context.Cause(ctx), errStalled) {
					if limit == d.patience.answer {
						d.mustList.Store(true)
						d.stalled(errStalled)
					}
					return
				}
				if !open {
					d.suspect.Store(time.Until(due) > time.Second)
					return
				}
				streamsList = streamsList && !endsList(event)
				select {
				case events <- event:
				case <-w.StopChan():
					return
				}
			}
		}
	}()
	return w, nil
}

func endsList(event watch.Event) bool {
	object, err := meta.Accessor(event.Object)
	return err == nil && event.Type == watch.Bookmark && object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
}
