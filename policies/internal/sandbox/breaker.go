package sandbox

import (
	"sync/atomic"
	"time"
)

const (
	// Strikes is how many overruns in a row suspend a task.
	Strikes = 3
	// Suspension is how long that lasts.
	Suspension = time.Minute
)

// Breaker remembers a task's overruns from one run to the next. The zero value is ready.
type Breaker struct {
	overruns atomic.Int32
	last     atomic.Pointer[time.Time]
	until    atomic.Pointer[time.Time]
	// strays counts the runs that were told to stop and have not yet.
	strays atomic.Int32
}

// Suspended says whether the task is not to be started.
func (b *Breaker) Suspended(now time.Time) bool {
	until := b.until.Load()
	return until != nil && now.Before(*until) || b.strays.Load() >= Strikes
}

// overran leaves the count standing, so that a task still slow after its suspension costs one more overrun and not three.
func (b *Breaker) overran(started, now time.Time) {
	// Runs that overlap count once: one stall of the whole process makes them all late.
	if last := b.last.Load(); last != nil && started.Before(*last) {
		return
	}
	b.last.Store(&now)
	if b.overruns.Add(1) >= Strikes {
		b.until.Store(new(now.Add(Suspension)))
	}
}
