//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/test/apiserver"
)

// lull leaves the machine quiet before a sample. It varies, so as not to fall in step with an exporter's timers.
func lull(ctx context.Context) { pause(ctx, 120*time.Millisecond+rand.N(80*time.Millisecond)) }

// timeChange starts one more pod. It returns the time from the kubelet's change to the watch's event, and the object in that.
func (s *stage) timeChange(ctx context.Context) (time.Duration, *v1alpha2.NodeResourceTopology, error) {
	pods, err := s.schedule(ctx, 1, 0)
	if err != nil {
		return 0, nil, err
	}
	lull(ctx)
	visible, err := s.admit(pods[0])
	if err != nil {
		return 0, nil, err
	}
	seen, err := s.awaitRight(ctx, visible)
	if err != nil {
		return 0, nil, err
	}
	return seen.at.Sub(visible), seen.object, cmp.Or(s.run(ctx, pods...), s.report(ctx, pods...))
}

// floor writes another's object under a name of its own, having nothing to read or work out.
type floor struct {
	api   *apiserver.Server
	name  string
	watch *watch
	// lean spares the server what it can be spared: checking for unknown fields, and sending the object back.
	lean bool
	// untracked also clears managedFields, to show what the server spends on them.
	untracked       bool
	resourceVersion string
}

func (f *floor) timeWrite(ctx context.Context, model *v1alpha2.NodeResourceTopology) (time.Duration, error) {
	object := *model
	object.ObjectMeta = metav1.ObjectMeta{
		Name: f.name, ResourceVersion: f.resourceVersion, Labels: model.Labels, Annotations: model.Annotations, OwnerReferences: model.OwnerReferences,
	}
	if f.untracked {
		object.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	}
	body, err := json.Marshal(object)
	if err != nil {
		return 0, err
	}
	request := f.api.Core.RESTClient().Put().AbsPath(objectsPath, f.name)
	if f.resourceVersion == "" {
		request = f.api.Core.RESTClient().Post().AbsPath(objectsPath)
	}
	request.SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").Body(body)
	if f.lean {
		request.Param("fieldValidation", metav1.FieldValidationIgnore).SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
	}
	lull(ctx)
	begin := time.Now()
	if err := request.Do(ctx).Error(); err != nil {
		return 0, err
	}
	seen, err := f.watch.await(ctx, begin, availableCPUs(model))
	if err != nil {
		return 0, err
	}
	f.resourceVersion = seen.object.ResourceVersion
	return seen.at.Sub(begin), nil
}

// measureLatency takes the exporters and the floor in turn, so that all meet the same noise.
func (b *bench) measureLatency(ctx context.Context) (err error) {
	floors := []*floor{{api: b.api, name: "lean-0", lean: true}, {api: b.api, name: "bare-0"}, {api: b.api, name: "untr-0", lean: true, untracked: true}}
	for _, f := range floors {
		if f.watch, err = newWatch(ctx, b.api, f.name); err != nil {
			return err
		}
		defer f.watch.close()
	}
	if err := b.launchAll(ctx); err != nil {
		return err
	}
	pause(ctx, 2*time.Second) // The other exporters' clients allow five requests a second, and have just used some.

	const warmUp = 2
	times, floorTimes := make([][]time.Duration, len(b.stages)), make([][]time.Duration, len(floors))
	var published *v1alpha2.NodeResourceTopology
	for range warmUp + b.samples {
		for i, s := range b.stages {
			took, object, err := s.timeChange(ctx)
			if err != nil {
				return err
			}
			if times[i] = append(times[i], took); i == 0 {
				published = object
			}
		}
		for i, f := range floors {
			took, err := f.timeWrite(ctx, published)
			if err != nil {
				return fmt.Errorf("the floor: %w", err)
			}
			floorTimes[i] = append(floorTimes[i], took)
		}
	}

	at := func(q float64) func([]time.Duration) time.Duration {
		return func(all []time.Duration) time.Duration { return quantile(all[warmUp:], q) }
	}
	medians, lean, plain, untracked := each(times, at(0.5)), at(0.5)(floorTimes[0]), at(0.5)(floorTimes[1]), at(0.5)(floorTimes[2])
	first := line{measure: "Kubelet change to watch, median", floor: ms(lean), figures: each(medians, ms)}
	if i := slices.Index(b.table.exporters, "nfd"); i >= 0 {
		first.target, first.met = "below nfd's", medians[0] < medians[i]
	}
	over := func(floor time.Duration) []string {
		return each(medians, func(d time.Duration) string { return fmt.Sprintf("%.2f", float64(d)/float64(floor)) })
	}
	var peaks []int64
	for _, s := range b.stages {
		peak, err := s.running.memory("VmHWM")
		if err != nil {
			return err
		}
		peaks = append(peaks, peak)
	}
	b.table.add(
		first,
		line{"  times the floor", "1", over(lean), "at most 1.5", float64(medians[0]) <= 1.5*float64(lean)},
		line{measure: "  times a write with default options", floor: ms(plain), figures: over(plain)},
		line{measure: "  times a write without managedFields", floor: ms(untracked), figures: over(untracked)},
		line{measure: "  90th percentile", floor: ms(at(0.9)(floorTimes[0])), figures: each(each(times, at(0.9)), ms)},
		line{measure: "  peak resident memory meanwhile", figures: each(peaks, mib)},
	)
	return nil
}
