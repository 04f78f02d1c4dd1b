// Package decisionlog keeps decisions in a SQLite database of bounded size, without the secrets in their input.
//
// A denial is committed before [Log.Record] returns. Other events are queued, and lost if the process is killed first.
// Several processes may use one directory at once.
package decisionlog

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/topokeeper/topokeeper/internal/queuedlog"
	"github.com/topokeeper/topokeeper/policies/decisionlog/internal/store"
	"github.com/topokeeper/topokeeper/policies/input"
)

// The bounds of a [Log].
const (
	DefaultBytes = 256 << 20
	DefaultAge   = 30 * 24 * time.Hour
	// MinBytes is what a smaller MaxBytes is raised to.
	MinBytes = 1 << 20
)

const (
	queueEvents = 4096
	queueBytes  = 8 << 20
	batchEvents = 64
	// containerEventBytes is about the size of a decision on a container.
	containerEventBytes = 2 << 10
	gatherFor           = 50 * time.Millisecond
	// trimPause leaves the lock to another process between the steps of a long trim.
	trimPause = time.Millisecond
)

// Options configures a [Log]. Every field is optional.
type Options struct {
	// Dir holds the store. If it is empty, events are only exported.
	Dir string
	// Node names this process in each event's labels.
	Node     string
	MaxBytes int64
	MaxAge   time.Duration
	Logger   *slog.Logger
	Metrics  prometheus.Registerer
	// Export is given each event, and must not block.
	Export func(Event)
}

// Log is the decision log. Its methods are safe for concurrent use, and a
// failing disk costs their callers nothing but the events, which are counted.
type Log struct {
	options Options
	metrics logMetrics
	// Denials have a queue of their own, so that allows neither delay them nor crowd them out.
	denials, others logQueue
	// broken carries a reader's word that the store is unusable.
	broken chan brokenStore
	// verified is closed when the check of the whole store has ended.
	verified chan struct{}
	warn     rate.Sometimes

	// closing is held to send to a queue, so that nothing is sent after the writer's last look.
	closing  sync.RWMutex
	closed   bool
	stop     chan struct{}
	stopped  chan struct{}
	closeErr error
}

type brokenStore struct {
	file  os.FileInfo
	cause error
}

type logQueue struct {
	entries chan *logEntry
	bytes   atomic.Int64
}

type logEntry struct {
	store.Entry
	// done, if set, is closed once the entry is committed or lost.
	done chan struct{}
	// later, if set, is a decision that the writer has yet to turn into Entry.
	later *input.Decision
}

// size is what an entry counts for in its queue.
func (e *logEntry) size() int64 {
	if e.later != nil {
		return containerEventBytes
	}
	return int64(len(e.Event))
}

// Open starts a log. If the store cannot be opened, it tries again with each event.
func Open(o Options) *Log {
	o.MaxBytes = max(cmp.Or(o.MaxBytes, DefaultBytes), MinBytes)
	if o.MaxAge <= 0 {
		o.MaxAge = DefaultAge
	}
	o.Logger = queuedlog.New(cmp.Or(o.Logger, slog.Default()))
	l := &Log{
		options:  o,
		metrics:  newLogMetrics(o.Metrics, o.Dir),
		broken:   make(chan brokenStore, 1),
		warn:     rate.Sometimes{Interval: time.Minute},
		verified: make(chan struct{}),
		stop:     make(chan struct{}),
		stopped:  make(chan struct{}),
	}
	if o.Dir == "" {
		close(l.stopped)
		return l
	}
	l.denials.entries, l.others.entries = make(chan *logEntry, queueEvents/4), make(chan *logEntry, queueEvents)
	w := &store.Writer{Dir: o.Dir, MaxBytes: o.MaxBytes, MaxAge: o.MaxAge, MovedAside: func(name string, cause error) {
		l.metrics.movedAside.Inc()
		o.Logger.Error("the decision log was unusable; it is moved aside and a new one begun", "file", name, "error", cause)
	}}
	// Opening here keeps the cost of creating the store out of the first denial's deadline.
	next := l.trim(w)
	go l.write(w, next)
	return l
}

// Node returns the name that the log was opened with.
func (l *Log) Node() string { return l.options.Node }

// Record logs a decision, without the secrets in its objects. It returns from a denial
// once that is committed, or has failed, or ctx has ended. Other decisions are queued,
// and their input must not change afterwards.
func (l *Log) Record(ctx context.Context, d input.Decision) {
	// The runtime is waiting, and a container's input is small, so the writer encodes it.
	if d.Result.Action != input.Deny && d.Input != nil && d.Input.At == input.AtNode && l.options.Dir != "" {
		l.enqueue(&l.others, &logEntry{later: &d})
		return
	}
	event, entry, err := l.decisionEvent(d)
	if d.Result.Action != input.Deny {
		l.submit(&l.others, event, &logEntry{Entry: entry}, err)
		return
	}
	done := make(chan struct{})
	if l.submit(&l.denials, event, &logEntry{Entry: entry, done: done}, err) {
		select {
		case <-done:
		case <-ctx.Done():
			l.metrics.late.Inc()
		}
	}
}

// Note queues an event that is not a verdict of the rules, such as a change of exclusions.
func (l *Log) Note(path, revision, namespace, pod string, in, result any) {
	event, entry, err := l.noteEvent(path, revision, namespace, pod, in, result)
	l.submit(&l.others, event, &logEntry{Entry: entry}, err)
}

// submit exports an event and reports whether it was queued for the store.
func (l *Log) submit(q *logQueue, event Event, entry *logEntry, err error) bool {
	return l.export(event, err) && l.options.Dir != "" && l.enqueue(q, entry)
}

// export reports whether there is an event: err is the outcome of encoding it.
func (l *Log) export(event Event, err error) bool {
	if err != nil {
		l.metrics.lost.WithLabelValues(lostEncoding).Inc()
		l.complain(err)
		return false
	}
	if l.options.Export != nil {
		l.options.Export(event)
	}
	return true
}

func (l *Log) enqueue(q *logQueue, entry *logEntry) bool {
	l.closing.RLock()
	defer l.closing.RUnlock()
	size := entry.size()
	if q.bytes.Add(size) <= queueBytes && !l.closed {
		select {
		case q.entries <- entry:
			return true
		default:
		}
	}
	q.bytes.Add(-size)
	l.metrics.lost.WithLabelValues(lostQueue).Inc()
	return false
}

// complain logs a failure, at most once a minute.
func (l *Log) complain(err error) {
	l.warn.Do(func() { l.options.Logger.Error("decisions are not being logged", "error", err) })
}

// write is the only user of w. It sleeps until there is an event or one expires.
func (l *Log) write(w *store.Writer, nextTrim time.Duration) {
	defer close(l.stopped)
	ctx, cancel := context.WithCancel(context.Background())
	verify := sync.OnceFunc(func() {
		go func() {
			defer close(l.verified)
			// Any failure but damage is one that the writer meets and reports itself.
			_ = l.inspect(func() error { return store.Verify(ctx, w.Dir) })
		}()
	})
	timer := time.NewTimer(nextTrim)
	defer timer.Stop()
	for {
		if nextTrim > trimPause {
			verify() // Not sooner: under a long read, trimming would pile up in the journal.
		}
		if len(l.denials.entries) > 0 {
			l.commit(w, &l.denials, <-l.denials.entries)
			continue
		}
		select {
		case entry := <-l.denials.entries:
			l.commit(w, &l.denials, entry)
		case entry := <-l.others.entries:
			l.gather(w)
			l.commit(w, &l.others, entry)
		case <-timer.C:
			nextTrim = l.trim(w)
			timer.Reset(nextTrim)
		case broken := <-l.broken:
			if err := w.Discard(broken.file, broken.cause); err != nil {
				l.complain(err)
			}
			timer.Reset(0)
		case <-l.stop:
			for _, q := range []*logQueue{&l.denials, &l.others} {
				for len(q.entries) > 0 {
					l.commit(w, q, <-q.entries)
				}
			}
			cancel()
			verify()
			<-l.verified // Only the last connection folds the journal into the database.
			l.closeErr = w.Close()
			return
		}
	}
}

// gather lets more events join one that no caller waits for, unless a batch is there already. A
// commit for each would take the CPU just as the container is being answered. Denials go ahead.
func (l *Log) gather(w *store.Writer) {
	enough := time.After(gatherFor)
	for len(l.others.entries) < batchEvents {
		select {
		case entry := <-l.denials.entries:
			l.commit(w, &l.denials, entry)
		case <-enough:
			return
		case <-l.stop:
			return
		}
	}
}

// commit writes first, and whatever waits behind it, in one transaction.
func (l *Log) commit(w *store.Writer, q *logQueue, first *logEntry) {
	batch, size := []*logEntry{first}, first.size()
	for len(q.entries) > 0 && len(batch) < batchEvents && size < int64(w.BatchBytes()) {
		entry := <-q.entries
		batch, size = append(batch, entry), size+entry.size()
	}
	entries := make([]store.Entry, 0, len(batch))
	for _, entry := range batch {
		if entry.later == nil {
			entries = append(entries, entry.Entry)
		} else if event, encoded, err := l.decisionEvent(*entry.later); l.export(event, err) {
			entries = append(entries, encoded)
		}
	}
	if err := w.Add(entries); err != nil {
		l.metrics.lost.WithLabelValues(lostStore).Add(float64(len(entries)))
		l.complain(err)
	} else {
		l.metrics.written.Add(float64(len(entries)))
	}
	q.bytes.Add(-size)
	for _, entry := range batch {
		if entry.done != nil {
			close(entry.done)
		}
	}
}

// trim returns how long to wait before the next call.
func (l *Log) trim(w *store.Writer) time.Duration {
	now := time.Now()
	next, err := w.Trim(now)
	// Entries expire in groups, or a node that was once busy would wake for each of them.
	grain := min(l.options.MaxAge/10, time.Hour)
	switch {
	case err != nil:
		l.complain(err)
		return time.Minute
	case next.Equal(now):
		return trimPause
	case next.IsZero():
		return l.options.MaxAge
	}
	return min(max(next.Sub(now), grain), l.options.MaxAge)
}

// Close commits what is queued. Later events are counted as lost.
func (l *Log) Close() error {
	l.closing.Lock()
	if !l.closed {
		l.closed = true
		close(l.stop)
	}
	l.closing.Unlock()
	<-l.stopped
	return l.closeErr
}
