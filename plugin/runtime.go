//go:build linux

package plugin

import (
	"cmp"
	"context"
	"time"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/plugin/internal/locality"
)

const (
	// With NRI, CRI only catches lost events. Without it, CRI is the one source of containers.
	criWithNRI, criAlone = time.Minute, 10 * time.Second
	criGap               = time.Second
	// followGap gathers a burst of container starts into one update of the counters.
	followGap = 20 * time.Millisecond
)

func (a *Agent) serveNRI(ctx context.Context) {
	plugin := containers.NRI{
		Socket: a.o.NRISocket, Store: a.containers, Logger: a.o.Logger,
		Admit: a.admit, Hint: a.runtimeEvent.Raise, Panicked: a.metrics.panics.Inc,
		State: func(runtime string, err error) {
			if was := a.sources.ok(query.SourceNRI); err == nil {
				a.auditNow.Raise()
			} else if was {
				a.relist.Raise()
			}
			a.sources.set(query.SourceNRI, runtime, err)
		},
	}
	plugin.Run(ctx)
}

func (a *Agent) pollCRI(ctx context.Context) {
	refreshed := time.Now()
	for {
		// Without NRI, nothing else reports that a cpuset has changed.
		refresh := !a.sources.ok(query.SourceNRI) && time.Since(refreshed) > criWithNRI
		if refresh {
			refreshed = time.Now()
		}
		runtime, err := a.containers.Resync(ctx, a.o.CRISocket, refresh)
		if ctx.Err() != nil {
			return
		}
		if err == nil && !a.sources.ok(query.SourceCRI) {
			a.auditNow.Raise()
		}
		a.sources.set(query.SourceCRI, runtime, err)

		wake.Sleep(ctx, criGap)
		period := criAlone
		if err != nil {
			period = 2 * criGap
		} else if a.sources.ok(query.SourceNRI) {
			period = criWithNRI
		}
		select {
		case <-ctx.Done():
			return
		case <-a.relist:
		case <-jittered(period - criGap):
		}
	}
}

// followContainers keeps the counters on the running containers.
func (a *Agent) followContainers(ctx context.Context) {
	for a.refollow.Wait(ctx) {
		a.follow()
		wake.Sleep(ctx, followGap)
	}
}

// follow returns the running containers, once their cgroups can be asked for.
func (a *Agent) follow() []*containers.Container {
	a.following.Lock()
	defer a.following.Unlock()
	running := a.containers.List()
	followed := make([]locality.Container, len(running))
	for i, c := range running {
		followed[i] = locality.Container{ID: c.ID, Namespace: c.Pod.Namespace, Pod: c.Pod.Name, Name: cmp.Or(c.Name, c.ID), CgroupsPath: c.CgroupsPath}
	}
	a.locality.Follow(followed)
	return running
}
