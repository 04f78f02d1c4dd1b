//go:build linux

package plugin

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/plugin/internal/audit"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/plugin/internal/snapshot"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/input"
)

const (
	// maxDenial keeps a rule's messages from filling the pod's status.
	maxDenial = 4096
	// firstAuditWait is how long the first audit waits for the kubelet and the API server.
	firstAuditWait = 5 * time.Second
)

// observe gathers what the API server and sysfs say of a container. It makes no request.
func (a *Agent) observe(s *snapshot.Snapshot, c *containers.Container) snapshot.Observed {
	seen := snapshot.Observed{
		Container: c, Object: a.cluster.Pod(c.Pod.Namespace, c.Pod.Name, c.Pod.UID), NamespaceLabels: a.cluster.NamespaceLabels(c.Pod.Namespace),
		LocatePCI: func(address string) (hardware.Slot, bool) { return hardware.LocatePCI(a.o.Sysfs, address) },
		LocateFile: func(file containers.DeviceNode) (hardware.Slot, bool) {
			return hardware.LocateDeviceNode(a.o.Sysfs, file.Block, file.Major, file.Minor)
		},
	}
	seen.Claimed, seen.ClaimsKnown = a.dra.Devices(seen.Object, c.Name, s.ZoneName)
	return seen
}

// runningInput returns the input of a container that runs, with what is measured of it.
// Live says that its cpuset was read from its cgroup.
func (a *Agent) runningInput(s *snapshot.Snapshot, c *containers.Container) (in *input.Input, live bool) {
	seen := a.observe(s, c)
	cpus, memoryKernelIDs, live := a.locality.Cpuset(c.ID)
	if live {
		seen.Cgroup = &snapshot.Cpuset{CPUs: cpus, MemoryKernelIDs: memoryKernelIDs}
	}
	seen.Locality = a.locality.Locality(c.ID)
	return s.Input(input.AtAudit, seen, time.Now()), live
}

// admit judges a container that the runtime is about to create. Every container
// start on the node waits for it, so it works from memory and never calls the API server.
func (a *Agent) admit(ctx context.Context, c *containers.Container) error {
	start := time.Now()
	defer func() { a.metrics.admissionSeconds.Observe(time.Since(start).Seconds()) }()

	budget := cmp.Or(a.o.PolicyTimeout, policies.DefaultTimeout)
	if deadline, ok := ctx.Deadline(); ok {
		budget = min(budget, time.Until(deadline)*3/4) // The runtime drops a plugin that misses its deadline.
	}
	// The rules get four fifths of the time. The rest is for committing a denial, and for the way back.
	deciding, cancel := context.WithDeadline(ctx, start.Add(budget*8/10))
	defer cancel()
	recording, cancel := context.WithDeadline(ctx, start.Add(budget*19/20))
	defer cancel()

	s := a.current.Load().Snapshot
	decision := a.o.Engine.Decide(deciding, s.Input(input.AtNode, a.observe(s, c), start))
	a.record(recording, decision)

	var denials []string
	for _, finding := range decision.Result.Findings {
		switch finding.Action {
		case input.Warn:
			a.cluster.WarnPod(c.Pod.Namespace, c.Pod.Name, c.Pod.UID, "PolicyWarning", describe(finding))
		case input.Deny:
			denials = append(denials, describe(finding))
		}
	}
	if decision.Result.Action != input.Deny {
		return nil
	}
	a.noteDenial(c)
	return errors.New(text.Clip("denied by topokeeper: "+strings.Join(denials, "; "), maxDenial))
}

func (a *Agent) record(ctx context.Context, decision input.Decision) {
	if a.o.Log != nil {
		a.o.Log.Record(ctx, decision)
	}
}

func describe(finding input.Finding) string { return "[" + finding.Rule + "] " + finding.Message }

func (a *Agent) newAuditor() *audit.Auditor {
	return audit.New(audit.Options{
		Interval: a.o.AuditInterval, Metrics: a.o.Metrics, Running: a.running, Decide: a.o.Engine.Decide,
		Snapshot: func() *snapshot.Snapshot { return a.current.Load().Snapshot },
		Input: func(s *snapshot.Snapshot, c *containers.Container) *input.Input {
			in, _ := a.runningInput(s, c)
			return in
		},
		Report: func(ctx context.Context, decision input.Decision, appeared []input.Finding) {
			a.record(ctx, decision)
			for _, finding := range appeared {
				if pod := decision.Input.Pod; finding.Action != input.DryRun {
					a.cluster.WarnPod(pod.Namespace, pod.Name, pod.UID, "PolicyAudit", describe(finding))
				}
			}
		},
	})
}

func (a *Agent) audit(ctx context.Context) {
	end := time.Now().Add(firstAuditWait)
	for (a.current.Load().stale != nil || a.cluster.AwaitsNamespaces()) && time.Now().Before(end) {
		if !wake.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
	a.auditor.Run(ctx)
}
