//go:build linux

package main

import (
	"context"
	"time"
)

func (s *stage) medianStart(ctx context.Context, starts int) (time.Duration, error) {
	times := make([]time.Duration, starts)
	for i := range times {
		var err error
		if times[i], err = s.launch(ctx, s.api.Kubeconfig); err != nil {
			return 0, err
		}
	}
	return median(times), nil
}

func (b *bench) measureStart(ctx context.Context) error {
	var times []time.Duration
	for _, s := range b.stages {
		took, err := s.medianStart(ctx, 5)
		if err != nil {
			return err
		}
		s.running.stop()
		times = append(times, took)
	}
	b.table.add(line{"Start to first publish, median", "", each(times, ms), "1 s", times[0] <= time.Second})
	return nil
}
