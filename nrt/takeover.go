package nrt

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/k8stopologyawareschedwg/podfingerprint"
)

// takeOver returns what to write in place of live, or nil if live is right. Other people's
// labels, annotations and finalizers stay. An earlier exporter's annotations go, and
// so do its owners unless keepOwners is set.
func takeOver(live, desired *v1alpha2.NodeResourceTopology, keepOwners bool) *v1alpha2.NodeResourceTopology {
	next := *desired
	next.UID, next.ResourceVersion, next.Finalizers = live.UID, live.ResourceVersion, live.Finalizers
	if keepOwners {
		next.OwnerReferences = live.OwnerReferences
	}
	next.Labels = map[string]string{}
	maps.Copy(next.Labels, live.Labels)
	maps.Copy(next.Labels, desired.Labels)
	next.Annotations = map[string]string{}
	maps.Copy(next.Annotations, live.Annotations)
	maps.Copy(next.Annotations, desired.Annotations)
	maps.DeleteFunc(next.Annotations, func(key, _ string) bool {
		return key == podfingerprint.Annotation || strings.HasPrefix(key, "k8stopoawareschedwg/")
	})
	if SameContent(live, &next) && maps.Equal(live.Labels, next.Labels) && maps.Equal(live.Annotations, next.Annotations) &&
		reflect.DeepEqual(live.OwnerReferences, next.OwnerReferences) {
		return nil
	}
	return &next
}

const (
	// This many overwrites by one writer within the window make it a rival. nfd-topology-updater writes every minute.
	rivalOverwrites = 4
	rivalWindow     = 5 * time.Minute
	minYield        = 5 * time.Second
	maxYield        = 10 * time.Minute
)

// rivalry tells a stray edit, which is undone at once, from another exporter, to which the publisher yields.
//
// A rival that stores the same object again raises no event, so silence does not show that it
// has gone. After a wait the publisher writes once, and the rivalry ends if that write survives an equal wait.
type rivalry struct {
	writer string
	times  []time.Time
	// wait is zero without a rival. It doubles each time that the trial write is overwritten.
	wait    time.Duration
	until   time.Time
	onTrial bool
}

func (r *rivalry) overwritten(writer string, now time.Time) {
	switch {
	case r.onTrial:
		r.wait = min(2*r.wait, maxYield)
	case r.wait == 0:
		r.times = slices.DeleteFunc(r.times, func(t time.Time) bool { return writer != r.writer || now.Sub(t) > rivalWindow })
		if r.times = append(r.times, now); len(r.times) >= rivalOverwrites {
			r.wait = max(now.Sub(r.times[0]), minYield)
		}
	}
	r.writer, r.until, r.onTrial = writer, now.Add(r.wait), false
}

func (r *rivalry) yielding(now time.Time) bool {
	return r.wait > 0 && !r.onTrial && now.Before(r.until)
}

// written notes that the stored object is ours, and returns an error while that is on trial.
func (r *rivalry) written(now time.Time) error {
	switch {
	case r.wait == 0:
		return nil
	case !r.onTrial:
		r.onTrial, r.until = true, now.Add(r.wait)
	case !now.Before(r.until):
		*r = rivalry{}
		return nil
	}
	return r.err()
}

func (r *rivalry) err() error { return &rivalError{r.writer} }

type rivalError struct{ writer string }

func (e *rivalError) Error() string {
	return fmt.Sprintf("another writer, %q, keeps overwriting the NodeResourceTopology; remove that exporter from this node, or run with --no-publish", e.writer)
}
