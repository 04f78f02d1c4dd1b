//go:build linux

package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/policies"
)

// stuckAfter is well above the sum of a pass's timeouts.
const stuckAfter = 20 * time.Second

// Healthy fails if the loop is stuck, which only a restart can mend.
func (a *Agent) Healthy() error {
	if since := a.busySince.Load(); since != 0 {
		if busy := time.Since(time.Unix(0, since)); busy > stuckAfter {
			return fmt.Errorf("the loop has been stuck in one pass for %s", busy.Round(time.Second))
		}
	}
	return nil
}

// Ready says why the published object may be out of date, or why rules are missing.
func (a *Agent) Ready() error {
	stale := cmp.Or(a.Healthy(), a.current.Load().stale)
	if stale == nil && a.publisher != nil {
		stale = a.publisher.Err()
	}
	if stale != nil {
		stale = fmt.Errorf("the NodeResourceTopology is stale: %w", stale)
	}
	if state := a.o.Engine.State(); !state.Ready {
		return errors.Join(stale, fmt.Errorf("the policy is not in force: %w", state.Err))
	}
	return stale
}

// Routes returns what the agent serves on the query API, by path.
func (a *Agent) Routes() map[string]func(context.Context) (any, error) {
	return map[string]func(context.Context) (any, error){
		query.StatusPath:   func(context.Context) (any, error) { return a.status(), nil },
		query.LocalityPath: a.locality.Report,
	}
}

func (a *Agent) status() *query.Status {
	s := a.current.Load()
	status := &query.Status{
		Version: a.o.Version, Time: time.Now(), Ledger: s.ledger, Object: s.object, Excluded: s.excluded,
		InformerMode: "Dedicated", Sources: a.allSources(), DRADevices: a.dra.All(s.zoneName),
	}
	if a.o.Engine != nil {
		status.InformerMode = a.o.Engine.State().InformerMode
	}
	for _, c := range a.follow() {
		running := a.asRunning(c)
		input, _ := a.input(s, policies.AtAudit, running)
		status.Containers = append(status.Containers, query.Container{Namespace: c.Pod.Namespace, Pod: c.Pod.Name, Live: running.live, Container: *input.Container})
	}
	slices.SortFunc(status.Containers, func(a, b query.Container) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Name, b.Name))
	})
	return status
}
