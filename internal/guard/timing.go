package guard

import (
	"net/http"
	"time"

	"github.com/topokeeper/topokeeper/internal/admission"
)

// The webhook fails open, so an answer that comes too late is consent. These divide the API server's timeout.
const (
	defaultTimeout = 3 * time.Second
	// A binding waits for a busy node up to maxWait, and stops waitMargin before the timeout.
	maxWait, waitMargin = 2 * time.Second, time.Second
	// The deciding replica answers decideMargin before the timeout, and the other one gives up on it at forwardMargin.
	decideMargin, forwardMargin, answerMargin = 500 * time.Millisecond, 350 * time.Millisecond, 100 * time.Millisecond
)

// timing is when a request came, how long the API server waits for its answer, and until when it may wait for a busy node.
type timing struct {
	start     time.Time
	timeout   time.Duration
	waitUntil time.Time
}

func timingOf(r *http.Request, now time.Time) timing {
	timeout, err := time.ParseDuration(r.URL.Query().Get("timeout"))
	if err != nil || timeout < time.Second {
		timeout = defaultTimeout
	}
	timeout = min(timeout, 30*time.Second)
	wait := min(maxWait, timeout-waitMargin)
	if left, err := time.ParseDuration(r.Header.Get(forwardedHeader)); err == nil {
		wait = min(wait, left)
	}
	return timing{now, timeout, admission.CalledAt(r.Context(), now).Add(wait)}
}

func (t timing) before(margin time.Duration) time.Time { return t.start.Add(t.timeout - margin) }
