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
	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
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
// An agent that waits for another to leave is ready once it could take over.
func (a *Agent) Ready() error {
	inCharge := a.handover.inCharge.Load()
	err := cmp.Or(a.Healthy(), a.current.Load().stale)
	if err == nil && inCharge && a.publisher != nil {
		err = a.publisher.Err()
	}
	if err != nil {
		err = fmt.Errorf("the NodeResourceTopology is stale: %w", err)
	} else if !inCharge {
		err = a.readyToTakeOver()
	}
	if policy := a.o.Engine.State(); !policy.Ready {
		return errors.Join(err, fmt.Errorf("the policy is not in force: %w", policy.Err))
	}
	return err
}

// Routes returns what the agent serves on the query API, by path.
func (a *Agent) Routes() map[string]func(context.Context) (any, error) {
	return map[string]func(context.Context) (any, error){
		query.StatusPath:      func(context.Context) (any, error) { return a.status(), nil },
		query.LocalityPath:    a.locality.Report,
		ruleinput.RunningPath: func(context.Context) (any, error) { return a.inputs(), nil },
	}
}

func (a *Agent) status() *query.Status {
	s := a.current.Load()
	ledger := *s.Ledger
	ledger.Counted = s.counted
	status := &query.Status{
		Version: a.o.Version, Time: time.Now(), Ledger: &ledger, Object: s.object, Excluded: s.excluded,
		InformerMode: "Dedicated", Sources: a.allSources(), DRADevices: a.dra.All(s.ZoneName),
		KubeletRead: s.kubeletRead, PendingKubeletConfig: s.pendingConfig,
	}
	running := a.runningByName()
	if a.o.Engine != nil {
		status.Denied, status.ResourcesWithoutZone = a.standingDenials(s.Ledger, running), a.o.Engine.ResourcesWithoutZone()
		policy := a.o.Engine.State()
		status.InformerMode, status.FingerprintRule, status.Standby = policy.InformerMode, policy.FingerprintRule, !a.handover.inCharge.Load()
	}
	for _, c := range running {
		in, live := a.runningInput(s.Snapshot, c)
		status.Containers = append(status.Containers, query.Container{Namespace: c.Pod.Namespace, Pod: c.Pod.Name, Live: live, Container: *in.Container})
	}
	return status
}

func (a *Agent) inputs() *ruleinput.Running {
	s := a.current.Load()
	all := &ruleinput.Running{Node: s.Node}
	for _, c := range a.runningByName() {
		in, _ := a.runningInput(s.Snapshot, c)
		all.Add(in)
	}
	return all
}

func (a *Agent) runningByName() []*containers.Container {
	return slices.SortedFunc(slices.Values(a.running()), func(a, b *containers.Container) int {
		return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name), cmp.Compare(a.Name, b.Name))
	})
}
