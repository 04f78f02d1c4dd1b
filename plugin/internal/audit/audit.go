// Package audit judges the containers that run, and reports each finding when it appears and when it clears.
package audit

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/plugin/internal/snapshot"
	"github.com/topokeeper/topokeeper/policies/input"
)

// gap is the least time between two audits.
const gap = 500 * time.Millisecond

// Options give an [Auditor] its containers and its rules.
type Options struct {
	// Interval is the time between audits of every container. Zero means only after changes.
	Interval time.Duration
	Metrics  prometheus.Registerer

	Snapshot func() *snapshot.Snapshot
	Running  func() []*containers.Container
	Input    func(*snapshot.Snapshot, *containers.Container) *input.Input
	Decide   func(context.Context, *input.Input) input.Decision
	// Report is given each decision in which a finding has appeared or cleared.
	Report func(ctx context.Context, decision input.Decision, appeared []input.Finding)
}

// Auditor audits from one goroutine. Any other may ask for an audit.
type Auditor struct {
	o            Options
	all, changed wake.Signal
	findings     *prometheus.GaugeVec
	lastEnd      prometheus.Gauge
	// last is keyed by container ID.
	last map[string]result
}

// result is the last audit of one container.
type result struct {
	container *containers.Container
	findings  []input.Finding
	// If the container was settled and all was known, cpus is its cpuset, and asOf the time of the snapshot's assignments.
	cpus []int
	asOf time.Time
}

// stillValid says that neither the container nor the owner of any of its CPUs has changed since a conclusive audit.
func (r *result) stillValid(c *containers.Container, s *snapshot.Snapshot) bool {
	return r.container == c && r.cpus != nil && !s.ReassignedSince(r.asOf, r.cpus)
}

// New returns an Auditor that does nothing before [Auditor.Run].
func New(o Options) *Auditor {
	with := promauto.With(o.Metrics)
	return &Auditor{
		o: o, all: wake.New(), changed: wake.New(),
		findings: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "topokeeper_audit_findings", Help: "Findings that held for running containers at the last audit.",
		}, []string{"rule", "action"}),
		lastEnd: with.NewGauge(prometheus.GaugeOpts{
			Name: "topokeeper_audit_last_timestamp_seconds", Help: "When the last audit ended.",
		}),
	}
}

// AuditAll asks for an audit of every container. It never waits.
func (a *Auditor) AuditAll() { a.all.Raise() }

// AuditChanged asks for an audit of the containers that are new or whose CPUs have changed
// hands, once the CPU manager has had its time to correct cpusets. It never waits.
func (a *Auditor) AuditChanged() { a.changed.Raise() }

// Run audits until ctx ends.
func (a *Auditor) Run(ctx context.Context) {
	var settled, periodic <-chan time.Time
	for {
		if periodic == nil && a.o.Interval > 0 {
			periodic = time.After(wait.Jitter(a.o.Interval*9/10, 0.1))
		}
		all := true
		select {
		case <-ctx.Done():
			return
		case <-a.changed:
			if settled == nil {
				settled = time.After(max(a.o.Snapshot().SettleTime, gap))
			}
			continue
		case <-settled:
			settled, all = nil, false
		case <-periodic:
			periodic = nil
		case <-a.all:
		}
		a.audit(ctx, all)
		wake.Sleep(ctx, gap)
	}
}

func (a *Auditor) audit(ctx context.Context, all bool) {
	results := make(map[string]result, len(a.last))
	for _, c := range a.o.Running() {
		s, last := a.o.Snapshot(), a.last[c.ID]
		if all || !last.stillValid(c, s) {
			last = a.auditOne(ctx, s, c, last.findings)
		}
		if results[c.ID] = last; ctx.Err() != nil {
			return
		}
	}
	a.last = results

	a.findings.Reset()
	for _, r := range results {
		for _, finding := range r.findings {
			a.findings.WithLabelValues(finding.Rule, string(finding.Action)).Inc()
		}
	}
	a.lastEnd.SetToCurrentTime()
}

func (a *Auditor) auditOne(ctx context.Context, s *snapshot.Snapshot, c *containers.Container, before []input.Finding) result {
	in := a.o.Input(s, c)
	if !in.Container.Settled && s.Kubelet != snapshot.KubeletFailed {
		a.AuditChanged()
	}
	decision := a.o.Decide(ctx, in)
	holding, appeared, cleared := compareFindings(before, decision.Result)
	if len(appeared)+len(cleared) > 0 && ctx.Err() == nil {
		decision.Result.Cleared = cleared
		a.o.Report(ctx, decision, appeared)
	}
	r := result{container: c, findings: holding}
	if seen := in.Container; seen.Settled && seen.Exclusive != nil && seen.Devices != nil && len(decision.Result.Void) == 0 {
		r.cpus, r.asOf = seen.CPUs, s.AssignedAt
	}
	return r
}

// compareFindings goes by rule and action, since a message may hold a figure that drifts.
// A rule that gave no answer has cleared nothing.
func compareFindings(before []input.Finding, now input.Result) (holding, appeared, cleared []input.Finding) {
	among := func(all []input.Finding, f input.Finding) bool {
		return slices.ContainsFunc(all, func(other input.Finding) bool { return other.Rule == f.Rule && other.Action == f.Action })
	}
	holding = slices.Clone(now.Findings)
	for _, finding := range now.Findings {
		if !among(before, finding) {
			appeared = append(appeared, finding)
		}
	}
	for _, finding := range before {
		switch {
		case among(now.Findings, finding):
		case slices.ContainsFunc(now.Void, func(v input.Void) bool { return v.Rule == finding.Rule }):
			holding = append(holding, finding)
		default:
			cleared = append(cleared, finding)
		}
	}
	return holding, appeared, cleared
}
