//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/test/process"
)

const perPod, podsPerBatch, looks = 10, 5, 20

// memoryUse is what one build needed, in bytes.
type memoryUse struct{ peak, growth, anonymous int64 }

func (b *bench) measureMemory(ctx context.Context) error {
	batches := b.lifecycles / (perPod * podsPerBatch)
	var peaks, growths, anonymous []int64
	for _, s := range b.agents() {
		use, err := s.churn(ctx, batches)
		if err := cmp.Or(err, s.reset(ctx)); err != nil {
			return err
		}
		peaks, growths, anonymous = append(peaks, use.peak), append(growths, use.growth), append(anonymous, use.anonymous)
	}
	b.table.add(
		line{fmt.Sprintf("%d container lifecycles: peak resident", batches*podsPerBatch*perPod), "", each(peaks, mib), "72 MiB", peaks[0] <= 72*mebibyte},
		line{"  growth from the second fifth to the last", "", each(growths, mib), "flat, within 2 MiB", growths[0] <= 2*mebibyte},
		line{measure: "  anonymous, at the end", figures: each(anonymous, mib)},
	)
	return nil
}

// churn takes pods of ten containers through the API server, the kubelet and the runtime,
// five at a time, beside the 250 that stay. The agent is scraped and queried twenty times.
func (s *stage) churn(ctx context.Context, batches int) (use memoryUse, err error) {
	if _, err := s.launch(ctx, s.api.Kubeconfig); err != nil {
		return use, err
	}
	var resident []int64
	for i := range batches {
		old := slices.Clone(s.pods[s.base:])
		pods, err := s.schedule(ctx, podsPerBatch, perPod-1)
		if err != nil {
			return use, err
		}
		if err := cmp.Or(s.node.Kubelet.Admit(pods...), s.run(ctx, pods...), s.report(ctx, pods...), s.remove(ctx, old...)); err != nil {
			return use, err
		}
		if i%(batches/looks) == 0 {
			if err := s.look(ctx); err != nil {
				return use, err
			}
		}
		now, err := s.running.memory("VmRSS")
		if err != nil {
			return use, err
		}
		resident = append(resident, now)
	}
	page, err := process.Get(ctx, s.listen, "/metrics")
	if judged := int(sum(page, admissions)); err != nil || judged != batches*podsPerBatch*perPod {
		return use, cmp.Or(err, fmt.Errorf("the agent judged %d containers of %d", judged, batches*podsPerBatch*perPod))
	}
	peak, err1 := s.running.memory("VmHWM")
	anonymous, err2 := s.running.memory("RssAnon")

	// The first fifth is for the heap and the caches to reach their working size.
	fifth := len(resident) / 5
	early, late := median(resident[fifth:2*fifth]), median(resident[len(resident)-fifth:])
	return memoryUse{peak, late - early, anonymous}, cmp.Or(err1, err2)
}

// look asks the agent what Prometheus, top and doctor would.
func (s *stage) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	_, err := process.Get(ctx, s.listen, "/metrics")
	return cmp.Or(err, client.Ask[struct{}](ctx, s.peer(), query.LocalityPath)[0].Err, client.Ask[struct{}](ctx, s.peer(), query.StatusPath)[0].Err)
}
