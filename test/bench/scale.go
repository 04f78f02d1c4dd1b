//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// costs is what is compared between a node and one ten times its size.
type costs struct {
	start, change, sync time.Duration
	peak                int64
}

func (s *stage) costs(ctx context.Context) (c costs, err error) {
	earlier := len(s.node.Runtime.Syncs())
	if c.start, err = s.medianStart(ctx, 3); err != nil {
		return c, err
	}
	c.sync = slices.Max(s.node.Runtime.Syncs()[earlier:])
	pause(ctx, 3*time.Second) // The first audit ends.
	changes := make([]time.Duration, 11)
	for i := range changes {
		pause(ctx, 250*time.Millisecond)
		if changes[i], _, err = s.timeChange(ctx); err != nil {
			return c, err
		}
	}
	c.change = median(changes)
	looked := s.look(ctx)
	c.peak, err = s.running.memory("VmHWM")
	s.running.stop()
	return c, cmp.Or(looked, err)
}

// measureScale has 2,500 pinned pods, on ten times the CPUs so that they fit.
func (b *bench) measureScale(ctx context.Context) error {
	small, err := b.stages[0].costs(ctx)
	if err != nil {
		return err
	}
	s, err := newStage(ctx, b.api, b.stages[0].exporter, 10)
	if err != nil {
		return err
	}
	defer s.close()
	large, err := s.costs(ctx)
	if err != nil {
		return err
	}
	grown := func(measure, figure string, from, to int64) line {
		return line{measure, "", []string{fmt.Sprintf("%s, x%.1f", figure, float64(to)/float64(from))}, "at most x10", to <= 10*from}
	}
	b.table.add(
		grown("2,500 pods: change to watch", ms(large.change), int64(small.change), int64(large.change)),
		grown("  start to first publish", ms(large.start), int64(small.start), int64(large.start)),
		grown("  peak resident", mib(large.peak), small.peak, large.peak),
		line{"  NRI sync, worst of 3", "", []string{ms(large.sync)}, "2 s", large.sync <= 2*time.Second},
	)
	return nil
}
