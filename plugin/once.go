//go:build linux

package plugin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/wake"
)

// How long the sources get to answer when they are read just once.
const onceTimeout, probeTimeout = 15 * time.Second, 3 * time.Second

// Once publishes or prints the object one time, in place of [Agent.Run].
func (a *Agent) Once(ctx context.Context) error {
	policy := a.o.Engine.State()
	if policy.Err != nil {
		return policy.Err
	}
	end := time.Now().Add(onceTimeout)
	if policy.ExcludesPods { // The rule may read the labels of a pod's namespace.
		watching, cancel := context.WithCancel(ctx)
		defer cancel()
		go a.followNamespaces(watching)
		for a.cluster.AwaitsNamespaces() && time.Now().Before(end) && wake.Sleep(ctx, 20*time.Millisecond) {
			continue
		}
	}
	s := a.passUntilCurrent(ctx, end)
	switch {
	case s.stale != nil:
		return s.stale
	case a.publisher != nil:
		return a.publisher.Publish(ctx, s.object)
	}
	a.o.Print(s.object)
	return nil
}

// passUntilCurrent makes passes until every source has answered in one, or the time is up.
func (a *Agent) passUntilCurrent(ctx context.Context, end time.Time) *state {
	for backoff := kube.Backoff(); ; {
		s := a.pass(ctx)
		if s.stale == nil || time.Now().After(end) || !wake.Sleep(ctx, backoff.Step()) || a.kubelet.Wait(ctx) != nil {
			return s
		}
	}
}

// Probe reads every source once, without an agent. It changes nothing, and does not register with NRI.
func Probe(ctx context.Context, o Options) (*query.Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	o.NoPublish, o.Engine, o.Metrics, o.StateDir = true, nil, nil, ""
	a, err := start(ctx, o)
	if err != nil {
		return nil, err
	}
	if s := a.passUntilCurrent(ctx, time.Now().Add(probeTimeout)); errors.Is(s.stale, kube.ErrNotYet) {
		a.sources.set(query.SourceAPIServer, "", s.stale)
	}
	if o.NRISocket != "" {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", o.NRISocket)
		if err == nil {
			conn.Close()
		} else {
			err = fmt.Errorf("%w; see topokeeper enable-nri", err)
		}
		a.sources.set(query.SourceNRI, "", err)
	}
	if o.CRISocket != "" {
		runtime, err := a.containers.Resync(ctx, o.CRISocket, false)
		a.sources.set(query.SourceCRI, runtime, err)
	}
	select {
	case <-a.locality.Loaded():
	case <-time.After(probeTimeout):
	case <-ctx.Done():
	}
	status := a.status()
	status.Running = a.inputs()
	return status, nil
}
