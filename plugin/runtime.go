//go:build linux

package plugin

import (
	"cmp"
	"context"
	"errors"
	"syscall"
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
				a.auditor.AuditAll()
			} else if was {
				a.listContainers.Raise()
			}
			a.sources.set(query.SourceNRI, runtime, err)
			a.nriAnswered.Raise()
			a.handover.judging.Store(err == nil || errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED))
		},
	}
	plugin.Run(ctx)
}

func (a *Agent) pollCRI(ctx context.Context) {
	// NRI gives all containers at once. Asking CRI meanwhile would take a call for each, and a second copy of every pod.
	if a.o.NRISocket != "" {
		select {
		case <-ctx.Done():
		case <-a.nriAnswered:
		case <-time.After(criAlone):
		}
	}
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
			a.auditor.AuditAll()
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
		case <-a.listContainers:
		case <-jittered(period - criGap):
		}
	}
}

func (a *Agent) onContainersChanged() {
	a.containersChanged.Raise()
	a.auditor.AuditChanged()
	if a.current.Load().ClaimsCPUs { // Only the runtime knows those CPUs.
		a.wake.Raise()
	}
}

// followContainers keeps the counters on the running containers.
func (a *Agent) followContainers(ctx context.Context) {
	for a.containersChanged.Wait(ctx) {
		a.running()
		wake.Sleep(ctx, followGap)
	}
}

// running returns the running containers, once their cgroups can be asked for.
func (a *Agent) running() []*containers.Container {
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
