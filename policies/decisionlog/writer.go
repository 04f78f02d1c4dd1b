package decisionlog

import (
	"context"
	"sync"
	"time"

	"github.com/topokeeper/topokeeper/policies/decisionlog/internal/store"
)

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
	batch, size := []*logEntry{first}, first.size
	for len(q.entries) > 0 && len(batch) < batchEvents && size < int64(w.BatchBytes()) {
		entry := <-q.entries
		batch, size = append(batch, entry), size+entry.size
	}
	var ready []*logEntry
	var entries []store.Entry
	for _, entry := range batch {
		if entry.encode != nil {
			entry = l.encoded(entry.encode())
		}
		if entry != nil {
			ready, entries = append(ready, entry), append(entries, entry.Entry)
		}
	}
	if err := w.Add(entries); err != nil {
		for _, entry := range ready {
			l.lose(entry, lostStore)
		}
		l.complain(err)
	} else {
		l.metrics.written.Add(float64(len(entries)))
		l.committed.Raise()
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
