package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/internal/fanout"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

const (
	// MaxLimit is the most decisions that [Decisions.Read] holds in order to give the newest.
	MaxLimit = 10_000
	// buffered is how many events are held for all peers together, though each may hold minPage.
	buffered = 10_000
	minPage  = 10
)

// Decisions reads the logs of many peers as one.
type Decisions struct {
	// Filter's fields for paging are not used.
	Filter decisionlog.Filter

	// started and positions say where Read ended, for Follow.
	started   time.Time
	positions map[string]int64
}

// cursor is the unread part of one peer's log.
type cursor struct {
	peer   Peer
	filter decisionlog.Filter
	events []decisionlog.Event
	more   bool
	head   int64
	err    error
}

// fill replaces the events with the next page.
func (c *cursor) fill(ctx context.Context) {
	var page decisionlog.Page
	page, c.err = c.peer.Page(ctx, c.filter)
	if c.filter.Before == 0 {
		// What is committed from now on is left to Follow.
		c.head, c.filter.Before = page.Head, page.Head+1
	}
	c.events, c.more = page.Events, page.Next != 0 && len(page.Events) > 0
	// A denial is committed ahead of the allows that are queued.
	slices.SortStableFunc(c.events, func(a, b decisionlog.Event) int { return order(c.filter, a, b) })
	if c.filter.Oldest {
		c.filter.After = page.Next
	} else {
		c.filter.Before = page.Next
	}
}

func order(f decisionlog.Filter, a, b decisionlog.Event) int {
	if f.Oldest {
		return byTime(a, b)
	}
	return byTime(b, a)
}

func byTime(a, b decisionlog.Event) int { return a.Timestamp.Compare(b.Timestamp) }

// Read gives visit the newest limit matches, or all of them if limit is 0, oldest first.
// Unanswered names each peer that failed; the others' events were visited all the same.
func (d *Decisions) Read(ctx context.Context, peers []Peer, limit int, visit func(decisionlog.Event) error) (unanswered, err error) {
	if limit < 0 || limit > MaxLimit {
		return nil, fmt.Errorf("--limit %d is not from 1 to %d; use --limit 0 for all decisions", limit, MaxLimit)
	}
	filter := d.Filter
	filter.Oldest, filter.Before, filter.After = limit == 0, 0, 0
	filter.Limit = int64(min(decisionlog.MaxPage, max(minPage, buffered/max(len(peers), 1))))
	if limit != 0 {
		// A little extra, as the order of commits is not quite that of time.
		filter.Limit = min(filter.Limit, int64(limit+minPage))
	}
	if err := filter.Validate(); err != nil {
		return nil, err
	}
	d.started, d.positions = time.Now(), map[string]int64{}
	cursors := make([]*cursor, len(peers))
	fanout.Each(len(peers), func(i int) {
		cursors[i] = &cursor{peer: peers[i], filter: filter}
		cursors[i].fill(ctx)
	})

	var newest []decisionlog.Event
	for event := range merge(ctx, cursors) {
		if limit == 0 {
			if err := visit(event); err != nil {
				return nil, err
			}
		} else if newest = append(newest, event); len(newest) == limit {
			break
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	slices.Reverse(newest)
	slices.SortStableFunc(newest, byTime)
	for _, event := range newest {
		if err := visit(event); err != nil {
			return nil, err
		}
	}
	for _, c := range cursors {
		if c.err != nil {
			unanswered = errors.Join(unanswered, c.peer.failure(c.err))
		} else {
			d.positions[c.peer.Node] = c.head
		}
	}
	return unanswered, nil
}

func (p Peer) failure(err error) error {
	if p.stateDir != "" {
		return err // It names the file.
	}
	return fmt.Errorf("%s did not answer: %w", p.Node, err)
}

// merge yields the events of filled cursors in their order, and refills each as it runs out.
func merge(ctx context.Context, cursors []*cursor) iter.Seq[decisionlog.Event] {
	return func(yield func(decisionlog.Event) bool) {
		var queue []*cursor // Sorted by first event.
		insert := func(c *cursor) {
			if len(c.events) > 0 {
				i, _ := slices.BinarySearchFunc(queue, c, func(a, b *cursor) int { return order(c.filter, a.events[0], b.events[0]) })
				queue = slices.Insert(queue, i, c)
			}
		}
		for _, c := range cursors {
			insert(c)
		}
		for len(queue) > 0 && yield(queue[0].events[0]) {
			c := queue[0]
			queue, c.events = queue[1:], c.events[1:]
			if len(c.events) == 0 && c.more {
				c.fill(ctx)
			}
			insert(c)
		}
	}
}
