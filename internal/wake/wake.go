// Package wake has the signal by which events rouse a loop.
package wake

import (
	"context"
	"time"
)

// Signal holds at most one pending wake-up. Receive from it to wait.
type Signal chan struct{}

// New returns a Signal with nothing pending.
func New() Signal { return make(Signal, 1) }

// Raise never waits. A pending wake-up loses nothing, as the loop reads the newest state.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Take clears a pending wake-up, and says whether there was one.
func (s Signal) Take() bool {
	select {
	case <-s:
		return true
	default:
		return false
	}
}

// Wait takes the next wake-up, or returns false when ctx ends.
func (s Signal) Wait(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}

// Sleep waits for d, or returns false when ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
