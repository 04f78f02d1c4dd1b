//go:build linux

package plugin

import (
	"context"
	"slices"
	"time"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
)

// queuedDenials is how many denials may wait for the evictor. One that is dropped comes again with the kubelet's retry.
const queuedDenials = 16

// noteDenial hands a denied container to the evictor. It never waits.
func (a *Agent) noteDenial(c *containers.Container) {
	select {
	case a.denied <- c:
	default:
	}
}

// evictDenied evicts the pods that the configuration says to, while this agent is in charge.
func (a *Agent) evictDenied(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case c := <-a.denied:
			pod := a.cluster.Pod(c.Pod.Namespace, c.Pod.Name, c.Pod.UID)
			if pod == nil || !a.handover.inCharge.Load() {
				continue
			}
			for _, denial := range a.o.Engine.Denials() {
				if denial.UID == c.Pod.UID && denial.Container == c.Name {
					a.evictor.Consider(ctx, denial, pod, time.Now())
				}
			}
		}
	}
}

// standingDenials returns the denied containers whose pods still wait for them.
func (a *Agent) standingDenials(ledger *nrt.Ledger, running []*containers.Container) (standing []query.Denial) {
	for _, denial := range a.o.Engine.Denials() {
		var waits bool
		if pod := a.cluster.Pod(denial.Namespace, denial.Pod, denial.UID); pod != nil {
			waits = !kube.Finished(pod)
		} else {
			waits = slices.ContainsFunc(ledger.Pods, func(p nrt.Pod) bool {
				return p.Namespace == denial.Namespace && p.Name == denial.Pod && (p.UID == "" || p.UID == denial.UID)
			})
		}
		// It may have started while no agent ran.
		started := func(c *containers.Container) bool { return c.Pod.UID == denial.UID && c.Name == denial.Container }
		if !waits || slices.ContainsFunc(running, started) {
			continue
		}
		out := query.Denial{Namespace: denial.Namespace, Pod: denial.Pod, Container: denial.Container}
		for _, finding := range denial.Findings {
			out.Rules = append(out.Rules, finding.Rule)
		}
		standing = append(standing, out)
	}
	return standing
}
