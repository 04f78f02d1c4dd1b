package decisionlog

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/policies/internal/statefile"
)

const (
	// shipMark is stored as if it were a rule of each event that is to be shipped. No rule's id has an @.
	// The first release exported from memory and marks nothing, so its events are not sent again.
	shipMark = "@ship"
	// positionFile holds the position of the last event that the sink took. It is outside the
	// database because a rollback sets aside a database whose format it does not know.
	positionFile = "export.position"

	// Ship reads the log at most once in minShipPause, and at least once in maxShipPause, as another process may write it too.
	minShipPause, maxShipPause = 250 * time.Millisecond, time.Minute
	maxShipRetry               = 30 * time.Second
	lastShipTimeout            = 3 * time.Second
)

// Sink is where [Log.Ship] sends events.
type Sink interface {
	// Hold takes the next event. It fails only if ctx ends.
	Hold(ctx context.Context, event Event) error
	// Send delivers the events that are held, and keeps those that it could not.
	Send(ctx context.Context) error
	// Delay is how long to gather events after a Send.
	Delay() time.Duration
}

// Ship gives the sink the stored events in order and at least once, from where the last Ship of the directory
// left off. When ctx ends it makes one last, short attempt. Only one process may ship a directory at a time.
func (l *Log) Ship(ctx context.Context, sink Sink) {
	s := &shipper{log: l, sink: sink, read: l.shippedPosition()}
	for retry := time.Second; ctx.Err() == nil; {
		if err := s.advance(ctx); err != nil {
			if ctx.Err() == nil {
				s.warn.Do(func() { l.options.Logger.Warn("decisions wait in the log, as they cannot be exported", "error", err) })
			}
			wake.Sleep(ctx, retry)
			retry = min(2*retry, maxShipRetry)
			continue
		}
		retry = time.Second
		pause := maxShipPause
		if s.heldBytes > 0 {
			pause = min(pause, time.Until(s.due))
		}
		wake.Sleep(ctx, minShipPause)
		waiting, cancel := context.WithTimeout(ctx, pause-minShipPause)
		l.committed.Wait(waiting)
		cancel()
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastShipTimeout)
	defer cancel()
	s.due = time.Time{}
	if err := s.advance(last); err != nil {
		l.options.Logger.Warn("decisions stay in the log until the next start", "error", err)
	}
}

type shipper struct {
	log  *Log
	sink Sink
	// read is the position up to which the sink holds or has sent every event. pending is the rest of the last page.
	read      int64
	pending   []Event
	heldBytes int
	due       time.Time
	warn      rate.Sometimes
}

// advance gives the sink all that is new, and has it send whenever it holds a page's worth or its delay has passed.
func (s *shipper) advance(ctx context.Context) error {
	s.warn.Interval = time.Minute
	for more := true; more; {
		if len(s.pending) == 0 && s.heldBytes < pageBytes {
			page, err := s.log.Query(ctx, Filter{Rule: shipMark, After: s.read, Oldest: true})
			if err != nil {
				return err
			}
			if s.read > page.Head {
				s.read = 0 // The position is of another database.
				continue
			}
			s.pending, s.read, more = page.Events, cmp.Or(page.Next, page.Head), page.Next != 0
		}
		for ; len(s.pending) > 0; s.pending = s.pending[1:] {
			if err := s.sink.Hold(ctx, s.pending[0]); err != nil {
				return err
			}
			s.heldBytes += containerEventBytes/4 + len(s.pending[0].Input) + len(s.pending[0].Result)
		}
		if s.heldBytes == 0 || s.heldBytes < pageBytes && time.Now().Before(s.due) {
			continue
		}
		if err := s.sink.Send(ctx); err != nil {
			return err
		}
		if s.heldBytes = 0; !more {
			s.due = time.Now().Add(s.sink.Delay())
		}
		if err := statefile.Write(s.log.options.Dir, positionFile, fmt.Appendln(nil, s.read)); err != nil {
			s.warn.Do(func() {
				s.log.options.Logger.Warn("exported decisions will be sent again after a restart", "error", err)
			})
		}
	}
	return nil
}

// shippedPosition returns 0 if the file is missing or damaged, so that every marked event is sent.
func (l *Log) shippedPosition() int64 {
	data, _ := statefile.Read(l.options.Dir, positionFile)
	position, _ := strconv.ParseInt(strings.TrimSpace(string(data)), 10, 64)
	return max(position, 0)
}

// countUnshipped is told the positions of the marked events that were deleted.
func (l *Log) countUnshipped(positions []int64) {
	shipped := l.shippedPosition()
	for _, position := range positions {
		if position > shipped {
			l.metrics.unshipped.Inc()
		}
	}
}
