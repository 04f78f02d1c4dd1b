//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/test/process"
)

// measureMemory takes pods of ten containers through the API server, the kubelet and the runtime,
// five at a time, beside the 250 that stay. The agent is scraped and queried twenty times.
func (b *bench) measureMemory(ctx context.Context) error {
	const perPod, batch, looks = 10, 5, 20
	s := b.stages[0]
	if _, err := s.launch(ctx, b.api.Kubeconfig); err != nil {
		return err
	}
	batches := b.lifecycles / (perPod * batch)
	var resident []int64
	for i := range batches {
		old := slices.Clone(s.pods[s.base:])
		pods, err := s.schedule(ctx, batch, perPod-1)
		if err != nil {
			return err
		}
		if err := cmp.Or(s.node.Kubelet.Admit(pods...), s.run(ctx, pods...), s.report(ctx, pods...), s.remove(ctx, old...)); err != nil {
			return err
		}
		if i%(batches/looks) == 0 {
			if err := s.look(ctx); err != nil {
				return err
			}
		}
		now, err := s.running.memory("VmRSS")
		if err != nil {
			return err
		}
		resident = append(resident, now)
	}
	page, err := process.Get(ctx, s.listen, "/metrics")
	if judged := int(sum(page, admissions)); err != nil || judged != batches*batch*perPod {
		return cmp.Or(err, fmt.Errorf("the agent judged %d containers of %d", judged, batches*batch*perPod))
	}
	peak, err1 := s.running.memory("VmHWM")
	anonymous, err2 := s.running.memory("RssAnon")

	// The first fifth is for the heap and the caches to reach their working size.
	fifth := len(resident) / 5
	early, late := median(resident[fifth:2*fifth]), median(resident[len(resident)-fifth:])
	b.table.add(
		line{fmt.Sprintf("%d container lifecycles: peak resident", batches*batch*perPod), "", []string{mib(peak)}, "80 MiB", peak <= 80*mebibyte},
		line{"  growth from the second fifth to the last", "", []string{mib(late - early)}, "flat, within 2 MiB", late-early <= 2*mebibyte},
		line{measure: "  anonymous, at the end", figures: []string{mib(anonymous)}},
	)
	return cmp.Or(err1, err2)
}

// look asks the agent what Prometheus, top and doctor would.
func (s *stage) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	_, err := process.Get(ctx, s.listen, "/metrics")
	return cmp.Or(err, query.Ask[struct{}](ctx, s.peer(), query.LocalityPath)[0].Err, query.Ask[struct{}](ctx, s.peer(), query.StatusPath)[0].Err)
}
