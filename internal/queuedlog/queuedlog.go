// Package queuedlog makes a logger that never blocks, so that output which nobody reads cannot hold up a container.
// It drops the records that do not fit its queue, and later says how many.
package queuedlog

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/topokeeper/topokeeper/internal/text"
)

const (
	maxRecords = 256
	// maxValueBytes bounds a message and each of its values.
	maxValueBytes = 16 << 10
)

// New returns a logger that hands its records to logger from another goroutine, in order.
// A logger that does so already is returned as it is.
func New(logger *slog.Logger) *slog.Logger {
	if _, queued := logger.Handler().(handler); queued {
		return logger
	}
	return slog.New(handler{logger.Handler(), &queue{}})
}

// Flush waits up to a second for the records of a logger from [New] to be written.
func Flush(logger *slog.Logger) {
	h, queued := logger.Handler().(handler)
	if !queued {
		return
	}
	h.queue.mu.Lock()
	drained := h.queue.drained
	h.queue.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(time.Second):
		}
	}
}

type handler struct {
	slog.Handler
	queue *queue
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.queue}
}

// Handle turns values into text at once, since the caller may change them before they are written.
func (h handler) Handle(_ context.Context, record slog.Record) error {
	copied := slog.NewRecord(record.Time, record.Level, text.Clip(record.Message, maxValueBytes), record.PC)
	record.Attrs(func(attr slog.Attr) bool {
		if value := attr.Value.Resolve(); value.Kind() == slog.KindAny || value.Kind() == slog.KindString {
			attr.Value = slog.StringValue(text.Clip(value.String(), maxValueBytes))
		}
		copied.AddAttrs(attr)
		return true
	})
	h.queue.add(entry{h.Handler, copied})
	return nil
}

type entry struct {
	to     slog.Handler
	record slog.Record
}

type queue struct {
	mu      sync.Mutex
	entries []entry
	dropped int
	// drained is closed when the goroutine that writes has run out of entries. It is nil while there is none.
	drained chan struct{}
}

func (q *queue) add(e entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) == maxRecords {
		q.dropped++
		return
	}
	q.entries = append(q.entries, e)
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.write()
	}
}

func (q *queue) write() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.entries) > 0 {
		next := q.entries[0]
		q.mu.Unlock()
		_ = next.to.Handle(context.Background(), next.record) // There is nowhere to report a failure to log.
		q.mu.Lock()
		if q.dropped == 0 {
			q.entries = q.entries[1:]
			continue
		}
		notice := slog.NewRecord(time.Now(), slog.LevelWarn, "log lines were dropped", 0)
		notice.Add("count", q.dropped)
		q.entries[0].record, q.dropped = notice, 0
	}
	close(q.drained)
	q.entries, q.drained = nil, nil
}
