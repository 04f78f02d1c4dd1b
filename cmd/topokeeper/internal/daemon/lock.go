package daemon

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/topokeeper/topokeeper/internal/filelock"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/wake"
)

// lockPoll is how often a successor tries the lock. A call that waited for it could not be cancelled.
const lockPoll = 50 * time.Millisecond

// lock sets d.Locked and d.unlock. It locks the directory itself, which needs no room on the disk and no file that could be damaged.
func (d *Daemon) lock(ctx context.Context) {
	locked := make(chan struct{})
	d.Locked, d.unlock = locked, func() {}
	if d.options.Policy.StateDir == "" {
		close(locked)
		return
	}
	name := filepath.Clean(d.options.Policy.StateDir)
	_ = os.MkdirAll(name, 0o700) // Opening it reports the failure.
	dir, err := os.Open(name)
	if err != nil {
		d.Logger.Warn("cannot lock the state directory, so this process assumes that it is alone", "error", err)
		close(locked)
		return
	}
	d.unlock = func() { _ = dir.Close() }
	take := func() bool { return filelock.Try(dir) && !socketServed(ctx, name) }
	if take() {
		close(locked)
		return
	}
	d.Logger.Info("another process holds the state directory; this one takes over when that one exits", "dir", name)
	d.running.Go(func() {
		for wake.Sleep(ctx, lockPoll) {
			if take() {
				d.Logger.Info("took over the state directory", "dir", name)
				close(locked)
				return
			}
		}
	})
}

// socketServed finds an agent of the first release, which takes no lock but serves the query socket until it exits.
func socketServed(ctx context.Context, stateDir string) bool {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "unix", filepath.Join(stateDir, query.SocketName))
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
