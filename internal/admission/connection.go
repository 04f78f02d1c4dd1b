package admission

import (
	"context"
	"net"
	"sync"
	"time"
)

// together is how close to a connection's first request another must come to have waited for the same handshake.
const together = 100 * time.Millisecond

type connectionKey struct{}

type connection struct {
	accepted, first time.Time
	once            sync.Once
}

// NoteConnection is a server's ConnContext, for [CalledAt].
func NoteConnection(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{accepted: time.Now()})
}

// CalledAt returns when the caller began to count its timeout, for a request that has arrived now.
// That is earlier if it had to connect first.
func CalledAt(ctx context.Context, now time.Time) time.Time {
	c, ok := ctx.Value(connectionKey{}).(*connection)
	if !ok {
		return now
	}
	if c.once.Do(func() { c.first = now }); now.Sub(c.first) < together {
		return c.accepted
	}
	return now
}
