package client

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/topokeeper/topokeeper/internal/fanout"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

const (
	pollEvery  = 500 * time.Millisecond
	retryAfter = 2 * time.Second
	// findEvery is how soon a new node, or an agent's replacement, is noticed.
	findEvery = 15 * time.Second
)

// follower is the state of [Decisions.Follow]. Peers are polled apart from each other, so that one that hangs delays no other.
type follower struct {
	*Decisions
	slots chan struct{}

	mu      sync.Mutex
	busy    map[string]bool
	failing map[string]bool
	events  []decisionlog.Event
	errs    []error
}

// Follow continues from where Read ended until ctx ends, and gives visit each batch of new matches,
// sorted by time. It tells warn once when a peer stops answering, and loses nothing if it returns.
func (d *Decisions) Follow(ctx context.Context, peers []Peer, find func(context.Context) ([]Peer, error), visit func([]decisionlog.Event) error, warn func(error)) error {
	f := &follower{Decisions: d, slots: make(chan struct{}, fanout.Limit), busy: map[string]bool{}, failing: map[string]bool{}}
	for _, peer := range peers {
		_, answered := d.positions[peer.Node]
		f.failing[peer.Node] = !answered
	}
	var polls sync.WaitGroup
	defer polls.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	poll, refresh := time.Tick(pollEvery), time.Tick(findEvery)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-refresh:
			if found, err := find(ctx); err == nil {
				peers = found
			} else if ctx.Err() == nil {
				warn(err)
			}
			continue
		case <-poll:
		}
		f.mu.Lock()
		events, errs := f.events, f.errs
		f.events, f.errs = nil, nil
		for _, peer := range peers {
			if !f.busy[peer.Node] {
				f.busy[peer.Node] = true
				polls.Go(func() { f.poll(ctx, peer) })
			}
		}
		f.mu.Unlock()

		for _, err := range errs {
			warn(err)
		}
		slices.SortStableFunc(events, byTime)
		if err := visit(events); err != nil {
			return err
		}
	}
}

func (f *follower) poll(ctx context.Context, peer Peer) {
	f.mu.Lock()
	position, known := f.positions[peer.Node]
	failing := f.failing[peer.Node]
	f.mu.Unlock()
	filter := f.Filter
	filter.Oldest, filter.Before, filter.After, filter.Limit = true, 0, position, 0
	if !known {
		filter.Since = f.started
	}
	if failing {
		select {
		case <-time.After(retryAfter):
		case <-ctx.Done():
		}
	}
	f.slots <- struct{}{}
	page, err := peer.Page(ctx, filter)
	<-f.slots

	f.mu.Lock()
	defer f.mu.Unlock()
	f.busy[peer.Node], f.failing[peer.Node] = false, err != nil
	f.events = append(f.events, page.Events...)
	switch {
	case err != nil && !failing && ctx.Err() == nil:
		f.errs = append(f.errs, peer.failure(err))
	case page.Next != 0:
		f.positions[peer.Node] = page.Next
	case err == nil:
		f.positions[peer.Node] = page.Head
	}
}
