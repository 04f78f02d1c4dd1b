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
	"github.com/topokeeper/topokeeper/internal/wake"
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
	// containerEventBytes is about the size of a decision on a container, without its pod's metadata.
	containerEventBytes = 2 << 10
	// maxDeferredBytes is the largest decision that is queued before it is encoded.
	maxDeferredBytes = 64 << 10
	gatherFor        = 50 * time.Millisecond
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
	// Shipped says that [Log.Ship] exports the events from the store. Export is then given only those that cannot be stored.
	Shipped bool
	// Policy is asked for each event.
	Policy func() Policy
}

// Policy is what the log needs to know of the rules in force.
type Policy struct {
	// EraseKeys are erased from each input, besides the built-in ones.
	EraseKeys []string
	Bundles   map[string]Bundle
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
	// committed wakes [Log.Ship].
	committed wake.Signal
	warn      rate.Sometimes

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
	// size is what the entry counts for in its queue.
	size int64
	// encode, if set, gives the Entry, and is for the writer to call.
	encode func() (Event, store.Entry, error)
	// unexported is the event, if it is to be exported should it not be stored.
	unexported *Event
}

// Open starts a log. If the store cannot be opened, it tries again with each event.
func Open(o Options) *Log {
	o.MaxBytes = max(cmp.Or(o.MaxBytes, DefaultBytes), MinBytes)
	if o.MaxAge <= 0 {
		o.MaxAge = DefaultAge
	}
	o.Logger = queuedlog.New(cmp.Or(o.Logger, slog.Default()))
	o.Shipped = o.Shipped && o.Dir != ""
	if o.Policy == nil {
		o.Policy = func() Policy { return Policy{} }
	}
	l := &Log{
		options:   o,
		metrics:   newLogMetrics(o.Metrics, o.Dir),
		broken:    make(chan brokenStore, 1),
		warn:      rate.Sometimes{Interval: time.Minute},
		committed: wake.New(),
		verified:  make(chan struct{}),
		stop:      make(chan struct{}),
		stopped:   make(chan struct{}),
	}
	if o.Dir == "" {
		close(l.stopped)
		return l
	}
	l.denials.entries, l.others.entries = make(chan *logEntry, queueEvents/4), make(chan *logEntry, queueEvents)
	w := &store.Writer{Dir: o.Dir, MaxBytes: o.MaxBytes, MaxAge: o.MaxAge, Mark: shipMark, DeletedMarked: l.countUnshipped, MovedAside: func(name string, cause error) {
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

// MaxAge returns the age at which an event leaves the log.
func (l *Log) MaxAge() time.Duration { return l.options.MaxAge }

// Record logs a decision, without the secrets in its input. It returns from a denial
// once that is committed, or has failed, or ctx has ended. Other decisions are queued,
// and their input must not change afterwards.
func (l *Log) Record(ctx context.Context, d input.Decision) {
	policy := l.options.Policy()
	// The runtime is waiting, so a small input is left to the writer to encode.
	if d.Result.Action != input.Deny && d.Input != nil && d.Input.At == input.AtNode && l.options.Dir != "" {
		if size := estimate(d); size <= maxDeferredBytes {
			l.enqueue(&l.others, &logEntry{size: size, encode: func() (Event, store.Entry, error) { return l.decisionEvent(d, policy) }})
			return
		}
	}
	entry := l.encoded(l.decisionEvent(d, policy))
	if d.Result.Action != input.Deny {
		l.submit(&l.others, entry)
		return
	}
	if entry != nil {
		entry.done = make(chan struct{})
	}
	if l.submit(&l.denials, entry) {
		select {
		case <-entry.done:
		case <-ctx.Done():
			l.metrics.late.Inc()
		}
	}
}

// estimate returns about the size of the event of a decision on a container.
func estimate(d input.Decision) int64 {
	size := containerEventBytes
	for _, finding := range d.Result.Findings {
		size += len(finding.Message)
	}
	if pod := d.Input.Pod; pod != nil {
		for _, metadata := range []map[string]string{pod.Labels, pod.Annotations} {
			for key, value := range metadata {
				size += len(key) + len(value)
			}
		}
	}
	return int64(size)
}

// Note queues an event that is not a verdict of the rules, such as a change of exclusions.
func (l *Log) Note(path, revision, namespace, pod string, in, result any) {
	l.submit(&l.others, l.encoded(l.noteEvent(path, revision, namespace, pod, in, result)))
}

// encoded takes the outcome of encoding an event, exports the event unless it will be shipped, and returns its entry or nil.
func (l *Log) encoded(event Event, entry store.Entry, err error) *logEntry {
	if err != nil {
		l.metrics.lost.WithLabelValues(lostEncoding).Inc()
		l.complain(err)
		return nil
	}
	queued := &logEntry{Entry: entry, size: int64(len(entry.Event))}
	if l.options.Export != nil && event.Path != PathHoldings {
		if l.options.Shipped {
			queued.unexported = &event
			queued.size *= 2
		} else {
			l.options.Export(event)
		}
	}
	return queued
}

// submit reports whether an entry was queued for the store.
func (l *Log) submit(q *logQueue, entry *logEntry) bool {
	return entry != nil && l.options.Dir != "" && l.enqueue(q, entry)
}

// lose counts an entry that will never be stored. It cannot be shipped from the log, so it is exported from memory.
func (l *Log) lose(entry *logEntry, reason string) {
	l.metrics.lost.WithLabelValues(reason).Inc()
	if entry.unexported != nil {
		l.options.Export(*entry.unexported)
	}
}

func (l *Log) enqueue(q *logQueue, entry *logEntry) bool {
	l.closing.RLock()
	defer l.closing.RUnlock()
	if q.bytes.Add(entry.size) <= queueBytes && !l.closed {
		select {
		case q.entries <- entry:
			return true
		default:
		}
	}
	q.bytes.Add(-entry.size)
	l.lose(entry, lostQueue)
	return false
}

// complain logs a failure, at most once a minute.
func (l *Log) complain(err error) {
	l.warn.Do(func() { l.options.Logger.Error("decisions are not being logged", "error", err) })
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
