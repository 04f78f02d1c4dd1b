//go:build linux

package plugin

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/wake"
)

// locklessPoll is how often the agent looks whether an agent that takes no lock has left.
const locklessPoll = 200 * time.Millisecond

// handover is the agent's part in an upgrade, during which two agents run on one node.
// Both judge containers, but only the one in charge writes to the cluster.
type handover struct {
	inCharge atomic.Bool
	// judging says that NRI has synchronized, or that there is no NRI for either agent to connect to.
	judging atomic.Bool
	// stepBack ends a spell in charge. It belongs to the goroutine that publishes.
	stepBack context.CancelFunc
}

// takeCharge publishes whenever this agent has the node to itself, until ctx ends.
func (a *Agent) takeCharge(ctx context.Context) {
	for a.awaitTurn(ctx) {
		spell, stepBack := context.WithCancel(ctx)
		a.handover.stepBack = stepBack
		a.handover.inCharge.Store(true)
		a.wake.Raise() // The history needs its first record.
		if a.publisher != nil {
			a.publisher.Run(spell)
		}
		<-spell.Done()
		a.handover.inCharge.Store(false)
		stepBack()
	}
}

// awaitTurn returns when the agent holds the lock and no agent runs that ignores it. It returns false when ctx ends.
func (a *Agent) awaitTurn(ctx context.Context) bool {
	standBy := func() { a.sources.set(query.SourcePublisher, "another agent on this node publishes", nil) }
	if a.o.Locked != nil {
		select {
		case <-a.o.Locked:
		default:
			standBy()
		}
		select {
		case <-a.o.Locked:
		case <-ctx.Done():
		}
	}
	for a.locklessAgentRuns(ctx) {
		standBy()
		wake.Sleep(ctx, locklessPoll)
	}
	if a.publisher != nil && a.publisher.Err() == nil {
		a.sources.set(query.SourcePublisher, "", nil)
	}
	return ctx.Err() == nil
}

// yieldToLocklessAgent follows each write. After a rollback the older agent overwrites the object, and if this
// one went on restoring it the other would give up, stay unready, and so keep the rollback from ending.
func (a *Agent) yieldToLocklessAgent(ctx context.Context) {
	if a.handover.stepBack != nil && a.locklessAgentRuns(ctx) {
		a.handover.stepBack()
	}
}

// locklessAgentRuns says that another process serves the query socket.
// Since this one holds the lock, that is a release from before there was one.
func (a *Agent) locklessAgentRuns(ctx context.Context) bool {
	if a.o.StateDir == "" {
		return false
	}
	conn, err := (&net.Dialer{Timeout: time.Second}).DialUnix(ctx, "unix", nil, &net.UnixAddr{Name: filepath.Join(a.o.StateDir, query.SocketName)})
	if err != nil {
		return false
	}
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	var server *unix.Ucred
	if raw.Control(func(fd uintptr) { server, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }) != nil || err != nil {
		return false
	}
	return int(server.Pid) != os.Getpid() // A process in another PID namespace shows as 0.
}

// readyToTakeOver says what a successor lacks. It cannot wait for its first write, as its predecessor leaves only once it is ready.
func (a *Agent) readyToTakeOver() error {
	switch {
	case a.o.NRISocket != "" && !a.handover.judging.Load():
		return errors.New("NRI has not synchronized, so this agent cannot take over yet")
	case a.cluster.AwaitsNamespaces():
		return errors.New("the namespaces have not been read, so this agent cannot take over yet")
	}
	return nil
}
