//go:build linux

package main

import (
	"cmp"
	"context"
	"log"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/test/sim"
)

const burstPods, bursts = 40, 3

// measureBurst runs each exporter alone, so that the server's count of writes is that exporter's.
func (b *bench) measureBurst(ctx context.Context) error {
	var lags []time.Duration
	var writes []int
	for _, s := range b.stages {
		var lag []time.Duration
		var wrote []int
		// The others take a quarter of a minute to work off a burst.
		for range map[bool]int{true: bursts, false: 1}[s.exporter.isAgent] {
			l, w, err := b.burst(ctx, s)
			if err = cmp.Or(err, s.reset(ctx)); err != nil {
				return err
			}
			lag, wrote = append(lag, l), append(wrote, w)
		}
		lags, writes = append(lags, slices.Max(lag)), append(writes, slices.Max(wrote))
	}
	b.table.add(
		line{"40 pods in 1 s: right after the last", "", each(lags, ms), "150 ms, worst of 3", lags[0] <= 150*time.Millisecond},
		line{"  writes", "", each(writes, count), "at most 12", writes[0] <= 12},
	)
	return nil
}

func (b *bench) burst(ctx context.Context, s *stage) (lag time.Duration, writes int, err error) {
	if _, err := s.launch(ctx, b.api.Kubeconfig); err != nil {
		return 0, 0, err
	}
	pods, err := s.schedule(ctx, burstPods, 0)
	if err != nil {
		return 0, 0, err
	}
	before, err := b.settledWrites(ctx)
	if err != nil {
		return 0, 0, err
	}

	// The runtime and the pods' statuses follow the kubelet at their own pace.
	admitted, started := make(chan sim.Pod, len(pods)), make(chan error)
	go func() {
		var err error
		for pod := range admitted {
			err = cmp.Or(err, s.run(ctx, pod), s.report(ctx, pod))
		}
		started <- err
	}()
	var last time.Time
	begin := time.Now()
	for i := 0; i < len(pods) && err == nil; i++ {
		time.Sleep(time.Until(begin.Add(time.Duration(i) * time.Second / (burstPods - 1))))
		last, err = s.admit(pods[i])
		admitted <- pods[i]
	}
	close(admitted)
	if err = cmp.Or(err, <-started); err != nil {
		return 0, 0, err
	}
	if took := last.Sub(begin); took > 1100*time.Millisecond {
		log.Printf("%s's burst took %s and not 1 s: the machine is too busy for this row", s.exporter.name, ms(took))
	}
	seen, err := s.awaitRight(ctx, last)
	if err != nil {
		return 0, 0, err
	}
	after, err := b.settledWrites(ctx)
	return seen.at.Sub(last), after - before, err
}

// settledWrites waits for a second without writes to any NodeResourceTopology, and returns how
// many there have been. It asks the server, as a write that changes nothing is in no watch.
func (b *bench) settledWrites(ctx context.Context) (int, error) {
	for last := -1; ; pause(ctx, time.Second) {
		page, err := b.api.Core.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		if err != nil {
			return 0, err
		}
		writes := 0
		for _, verb := range []string{"POST", "PUT", "PATCH", "APPLY"} {
			writes += int(sum(string(page), "apiserver_request_total", `resource="noderesourcetopologies"`, `verb="`+verb+`"`))
		}
		if writes == last {
			pause(ctx, time.Second) // A client's rate limiter fills up again.
			return writes, nil
		}
		last = writes
	}
}
