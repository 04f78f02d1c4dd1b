//go:build linux

package plugin

import (
	"context"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/policies"
)

const (
	// auditGap is the least time between two audits.
	auditGap = 500 * time.Millisecond
	// startupWait is how long the first audit waits for the kubelet and the API server.
	startupWait = 5 * time.Second
)

// findings are those that hold for each container, by its ID.
type findings map[string][]policies.Finding

// audit judges the running containers: after a reconnect or a change of policy, once new cpusets have settled, and periodically.
func (a *Agent) audit(ctx context.Context) {
	for end := time.Now().Add(startupWait); a.current.Load().stale != nil && time.Now().Before(end); {
		if !wake.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
	var standing findings
	var settled <-chan time.Time
	periodic := jittered(a.o.AuditInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.auditLater:
			if settled == nil {
				settled = time.After(max(a.current.Load().settle, auditGap))
			}
			continue
		case <-settled:
			settled = nil
		case <-periodic:
			periodic = jittered(a.o.AuditInterval)
		case <-a.auditNow:
		}
		standing = a.auditAll(ctx, standing)
		wake.Sleep(ctx, auditGap)
	}
}

// auditAll logs each finding that has appeared or cleared since before.
func (a *Agent) auditAll(ctx context.Context, before findings) findings {
	now := findings{}
	for _, c := range a.follow() {
		s := a.current.Load()
		input, object := a.input(s, policies.AtAudit, a.asRunning(c))
		input.Container.Locality = a.locality.Locality(c.ID)
		if !input.Container.Settled && !s.retry {
			a.auditLater.Raise()
		}
		decision := a.o.Engine.Decide(ctx, input)
		if ctx.Err() != nil {
			return before
		}
		holding, appeared, cleared := compareFindings(before[c.ID], decision.Result)
		if len(holding) > 0 {
			now[c.ID] = holding
		}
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
