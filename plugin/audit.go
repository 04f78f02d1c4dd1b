//go:build linux

package plugin

import (
	"context"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/policies"
)

const (
	// auditGap is the least time between two audits.
	auditGap = 500 * time.Millisecond
	// startupWait is how long the first audit waits for the kubelet and the API server.
	startupWait = 5 * time.Second
)

// audited is the last audit of one container.
type audited struct {
	container *containers.Container
	findings  []policies.Finding
	// If it was settled and all was known, cpus was its cpuset, and asOf the time of the assignments that it was held against.
	cpus []int
	asOf time.Time
}

// stands says that neither the container nor the owner of any of its CPUs has changed since a settled audit.
func (last *audited) stands(c *containers.Container, s *snapshot) bool {
	changed := func(cpu int) bool { return s.isOnline(cpu) && s.cpus[cpu].since.After(last.asOf) }
	return last.container == c && last.cpus != nil && !slices.ContainsFunc(last.cpus, changed)
}

// audit judges all running containers periodically, and after a reconnect or a change of policy.
// Once new cpusets have settled, it judges the containers that they touch.
func (a *Agent) audit(ctx context.Context) {
	for end := time.Now().Add(startupWait); a.current.Load().stale != nil && time.Now().Before(end); {
		if !wake.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
	var standing map[string]audited
	var settled <-chan time.Time
	periodic := jittered(a.o.AuditInterval)
	for {
		all := true
		select {
		case <-ctx.Done():
			return
		case <-a.auditLater:
			if settled == nil {
				settled = time.After(max(a.current.Load().settle, auditGap))
			}
			continue
		case <-settled:
			settled, all = nil, false
		case <-periodic:
			periodic = jittered(a.o.AuditInterval)
		case <-a.auditNow:
		}
		standing = a.auditOnce(ctx, standing, all)
		wake.Sleep(ctx, auditGap)
	}
}

// auditOnce logs each finding that has appeared or cleared since before. Both maps are by container ID.
func (a *Agent) auditOnce(ctx context.Context, before map[string]audited, all bool) map[string]audited {
	now := make(map[string]audited, len(before))
	for _, c := range a.follow() {
		s, last := a.current.Load(), before[c.ID]
		if !all && last.stands(c, s) {
			now[c.ID] = last
			continue
		}
		input, object := a.input(s, policies.AtAudit, a.asRunning(c))
		input.Container.Locality = a.locality.Locality(c.ID)
		if !input.Container.Settled && !s.retry {
			a.auditLater.Raise()
		}
		decision := a.o.Engine.Decide(ctx, input)
		if ctx.Err() != nil {
			return before
		}
		holding, appeared, cleared := compareFindings(last.findings, decision.Result)
		this := audited{container: c, findings: holding}
		if seen := input.Container; seen.Settled && seen.Exclusive != nil && seen.Devices != nil && len(decision.Result.Void) == 0 {
			this.cpus, this.asOf = seen.CPUs, s.assignedAt
		}
		now[c.ID] = this
		if len(appeared)+len(cleared) == 0 {
			continue
		}
		decision.Result.Cleared = cleared
		a.o.Log.Record(ctx, decision)
		for _, finding := range appeared {
			if finding.Action != policies.DryRun {
				a.warn(input, object, "PolicyAudit", finding)
			}
		}
	}
	a.metrics.audited(now)
	return now
}

// compareFindings goes by rule and action, since a message may hold a figure that drifts.
// A rule that gave no answer has cleared nothing.
func compareFindings(before []policies.Finding, result policies.Result) (holding, appeared, cleared []policies.Finding) {
	among := func(all []policies.Finding, f policies.Finding) bool {
		return slices.ContainsFunc(all, func(other policies.Finding) bool { return other.Rule == f.Rule && other.Action == f.Action })
	}
	holding = slices.Clone(result.Findings)
	for _, finding := range result.Findings {
		if !among(before, finding) {
			appeared = append(appeared, finding)
		}
	}
	for _, finding := range before {
		switch {
		case among(result.Findings, finding):
		case slices.ContainsFunc(result.Void, func(v policies.Void) bool { return v.Rule == finding.Rule }):
			holding = append(holding, finding)
		default:
			cleared = append(cleared, finding)
		}
	}
	return holding, appeared, cleared
}
