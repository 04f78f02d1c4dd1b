// Package sandbox runs rules that may be slow, stuck or greedy, and answers on time regardless.
//
// Go cannot kill a goroutine. A task is asked to stop, and one that does not is left
// behind; its [Breaker] keeps more of them from piling up.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

// Why a task gave no answer, besides its own error.
var (
	ErrTime      = errors.New("overran its time")
	ErrMemory    = errors.New("overran its memory")
	ErrSuspended = errors.New("is suspended after repeated overruns")
)

const (
	// patience is how long a run goes unwatched. It is also the least time that tasks run in turn before
	// each of the rest gets a goroutine. A long timeout allows more, as spreading costs CPU on a busy machine.
	patience = 5 * time.Millisecond
	// margin is kept back from the deadline: a busy task holds its thread for up to two of the scheduler's slices.
	margin = 20 * time.Millisecond
	// tick is how often a watched run is looked at.
	tick = 2 * time.Millisecond
	// Headroom is how far the heap may grow past the garbage collector's goal during one run.
	Headroom = 32 << 20
)

// Task is the handle of one running task. It is a topdown.Cancel.
type Task struct {
	cancelled atomic.Bool
	// The run's mutex guards the rest.
	started time.Time
	state   state
	greedy  bool
}

type state int

const (
	waiting state = iota
	running
	finished
	// A task that was told to stop is abandoned, and stray once that counts against it.
	abandoned
	stray
)

// Cancel asks the task to stop.
func (t *Task) Cancel() { t.cancelled.Store(true) }

// Cancelled says whether the task should stop.
func (t *Task) Cancelled() bool { return t.cancelled.Load() }

// Outcome is what one task gave.
type Outcome[T any] struct {
	Value T
	Err   error
}

// Worker performs task i. One goroutine uses it, so it may keep a cache.
type Worker[T any] func(i int, task *Task) (T, error)

// Run performs one task for each breaker, and returns when all are done, the timeout has passed or ctx has ended.
// The subject is what the tasks work on, such as a pod. An overrun counts against a task for that subject first.
// Tasks run in order on one worker, which is cheapest; if that is slow, the rest run side by side.
func Run[T any](ctx context.Context, timeout time.Duration, subject string, breakers []*Breaker, worker func() Worker[T]) []Outcome[T] {
	if len(breakers) == 0 {
		return nil
	}
	r := &run[T]{
		subject:  subject,
		breakers: breakers,
		worker:   worker,
		tasks:    make([]Task, len(breakers)),
		outcomes: make([]Outcome[T], len(breakers)),
		left:     len(breakers),
		done:     make(chan struct{}),
	}
	deadline := time.Now().Add(timeout)
	if caller, ok := ctx.Deadline(); ok && caller.Before(deadline) {
		deadline = caller
	}
	deadline = deadline.Add(-min(margin, time.Until(deadline)/10))
	quarter := time.Until(deadline) / 4
	spreadAt, spread := time.Now().Add(min(max(patience, timeout/50), quarter)), sync.OnceFunc(r.spread)
	timer := time.NewTimer(min(patience, quarter))
	defer timer.Stop()
	go r.work()
	var ceiling uint64
	for {
		select {
		case <-r.done:
			return r.outcomes
		case <-ctx.Done():
			return r.expire(timeout)
		case <-timer.C:
		}
		if !time.Now().Before(deadline) {
			return r.expire(timeout)
		}
		if used, goal := heap(); ceiling == 0 {
			if ceiling = goal + Headroom; bloated.Load() > 0 {
				ceiling = used + Headroom
			}
		} else if used > ceiling {
			r.stopLongest()
			// What the culprit held is garbage now, and must not count against the next.
			ceiling = used + Headroom
		}
		if !time.Now().Before(spreadAt) {
			spread()
		}
		timer.Reset(min(tick, time.Until(deadline)))
	}
}

// bloated counts the greedy tasks whose memory is still to be collected. Meanwhile the collector's goal is too high to go by.
var bloated atomic.Int32

func heap() (used, goal uint64) {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/goal:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64()
}

type run[T any] struct {
	subject  string
	breakers []*Breaker
	worker   func() Worker[T]
	done     chan struct{}

	mu         sync.Mutex
	tasks      []Task
	outcomes   []Outcome[T]
	next, left int
}

func (r *run[T]) work() {
	worker := r.worker()
	for {
		i, ok := r.claim()
		if !ok {
			return
		}
		outcome := r.perform(worker, i)
		greedy := r.finish(i, outcome)
		if outcome.Err != nil || greedy {
			// An evaluation that was cut short may have left its cache half written.
			worker = r.worker()
		}
		if greedy {
			debug.FreeOSMemory()
			bloated.Add(-1)
		}
	}
}

func (r *run[T]) perform(worker Worker[T], i int) (outcome Outcome[T]) {
	defer func() {
		if p := recover(); p != nil {
			outcome.Err = fmt.Errorf("panic: %v", p)
		}
	}()
	outcome.Value, outcome.Err = worker(i, &r.tasks[i])
	return outcome
}

func (r *run[T]) claim() (int, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.next < len(r.tasks) {
		i, now := r.next, time.Now()
		r.next++
		if !r.breakers[i].Suspended(r.subject, now) {
			r.tasks[i].state, r.tasks[i].started = running, now
			return i, true
		}
		r.conclude(i, finished, Outcome[T]{Err: ErrSuspended})
	}
	return 0, false
}

func (r *run[T]) finish(i int, outcome Outcome[T]) (greedy bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch r.tasks[i].state {
	case stray:
		r.breakers[i].stopped(r.subject)
	case running:
		r.breakers[i].succeeded(r.subject)
		r.conclude(i, finished, outcome)
	}
	r.tasks[i].state = finished
	return r.tasks[i].greedy
}

func (r *run[T]) conclude(i int, s state, outcome Outcome[T]) {
	r.tasks[i].state, r.outcomes[i] = s, outcome
	if r.left--; r.left == 0 {
		close(r.done)
	}
}

func (r *run[T]) abandon(i int, why error) {
	r.tasks[i].Cancel()
	r.conclude(i, abandoned, Outcome[T]{Err: why})
}

// blame counts an overrun against a task that was abandoned and is still running.
func (r *run[T]) blame(i int) {
	if task := &r.tasks[i]; task.state == abandoned {
		task.state = stray
		r.breakers[i].overran(r.subject, task.started, time.Now())
	}
}

func (r *run[T]) spread() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for range len(r.tasks) - r.next {
		go r.work()
	}
}

// stopLongest stops the task that has run longest. Go does not say who allocated, and that is the likeliest.
func (r *run[T]) stopLongest() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.tasks {
		if r.tasks[i].state == running {
			r.tasks[i].greedy = true
			bloated.Add(1)
			r.abandon(i, ErrMemory)
			r.blame(i)
			return
		}
	}
}

func (r *run[T]) expire(timeout time.Duration) []Outcome[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next = len(r.tasks)
	now := time.Now()
	for i := range r.tasks {
		switch task := &r.tasks[i]; task.state {
		case waiting:
			r.conclude(i, finished, Outcome[T]{Err: ErrTime})
		case running:
			r.abandon(i, ErrTime)
			// A caller that gave up early is not the task's fault, unless the task then fails to stop.
			if owed := timeout/2 - now.Sub(task.started); owed <= 0 {
				r.blame(i)
			} else {
				time.AfterFunc(owed, func() {
					r.mu.Lock()
					defer r.mu.Unlock()
					r.blame(i)
				})
			}
		}
	}
	return r.outcomes
}
