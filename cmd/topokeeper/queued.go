package main

import (
	"bytes"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// queuedWriter never blocks, so that a log which nobody reads cannot hold up a container. It drops what does not fit.
type queuedWriter struct {
	queue   chan func(io.Writer)
	dropped atomic.Int64
}

func newQueuedWriter(to io.Writer) *queuedWriter {
	w := &queuedWriter{queue: make(chan func(io.Writer), 256)}
	go func() {
		for write := range w.queue {
			write(to)
			if lost := w.dropped.Swap(0); lost > 0 {
				fmt.Fprintf(to, "level=WARN msg=\"log lines were dropped\" count=%d\n", lost)
			}
		}
	}()
	return w
}

func (w *queuedWriter) Write(line []byte) (int, error) {
	line = bytes.Clone(line)
	select {
	case w.queue <- func(to io.Writer) { _, _ = to.Write(line) }:
	default:
		w.dropped.Add(1)
	}
	return len(line), nil
}

// flush waits a moment for the queue to drain.
func (w *queuedWriter) flush() {
	drained, timeout := make(chan struct{}), time.After(time.Second)
	select {
	case w.queue <- func(io.Writer) { close(drained) }:
	case <-timeout:
		return
	}
	select {
	case <-drained:
	case <-timeout:
	}
}
