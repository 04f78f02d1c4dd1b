package guard

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/internal/fittext"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/input"
)

// relogAfter is how long the same refusal of a pod stays out of the decision log. The scheduler retries every 10 s.
const relogAfter = 5 * time.Minute

// ruleInput returns what a rule at the point bind sees.
func (g *Guard) ruleInput(object *corev1.Pod, nodeName string, v verdict) *input.Input {
	var ledger *nrt.Ledger
	if v.room != nil {
		ledger = v.room.Ledger()
	}
	in := &input.Input{At: input.AtBind, Pod: ruleinput.Pod(object), Node: ruleinput.Node(v.node, ledger)}
	in.Node.Name, in.Pod.NamespaceLabels = nodeName, g.cluster.labelsOf(object.Namespace)
	if v.fit.Verdict == nrt.Fits {
		in.Placement = placementOf(v.fit, v.demand, ledger)
	}
	return in
}

// placementOf returns nil if the zones of a container cannot be predicted.
func placementOf(fit nrt.Fit, demand nrt.Demand, ledger *nrt.Ledger) *input.Placement {
	placement := &input.Placement{Zones: []string{}}
	used := map[string]bool{}
	for i, p := range fit.Placements {
		container := input.ContainerPlacement{Name: p.Container, Zones: append([]string{}, p.Zones...)}
		for resource, amount := range demand.Containers[i] {
			zonal := slices.ContainsFunc(ledger.Zones, func(z nrt.Zone) bool { return z.Resources[resource].Capacity > 0 })
			switch name := corev1.ResourceName(resource); {
			case amount == 0:
			case zonal && len(p.Zones) == 0:
				return nil
			case name == corev1.ResourceCPU:
				container.ExclusiveCPUs = int(amount)
			case !isBytes(name):
				if container.Devices == nil {
					container.Devices = map[string]int{}
				}
				container.Devices[resource] = int(amount)
			}
		}
		for _, zone := range p.Zones {
			used[zone] = true
		}
		placement.Containers = append(placement.Containers, container)
	}
	for _, zone := range ledger.Zones {
		if used[zone.Name] {
			placement.Zones = append(placement.Zones, zone.Name)
		}
	}
	return placement
}

// findings words the guard's own refusal, if the verdict is one.
func (v verdict) findings(b *binding) []input.Finding {
	switch v.cause {
	case causeFit:
		why := fittext.Sentence(v.room.Fit(b.object, nil), b.object.Namespace)
		return []input.Finding{{Rule: input.GuardFit, Action: input.Deny, Message: fmt.Sprintf("node %s would reject the pod with %s. %s", b.node, v.fit.Reason, why)}}
	case causeBusy:
		return []input.Finding{{Rule: input.GuardBusy, Action: input.Deny, Message: fmt.Sprintf("node %s is busy: %s. The scheduler will try again.", b.node, v.busyWith)}}
	}
	return nil
}

// conclude asks the rules unless the binding is refused already, and logs what was found.
// It returns the result to answer with, and the cause for which the guard refuses or would have.
func (g *Guard) conclude(ctx context.Context, b *binding, v verdict) (result input.Result, cause string) {
	if v.cause == "" && !g.options.Engine.RunsAt(input.AtBind) {
		return input.Result{Action: input.Allow}, ""
	}
	request := policies.Request{
		Input: g.ruleInput(b.object, b.node, v), Findings: v.findings(b), DryRun: g.options.Mode == DryRun, Trial: b.dryRun,
		Only: func(string) bool { return v.cause == "" },
	}
	decision := g.options.Engine.Judge(ctx, request)
	denied := decision.Result.Action == input.Deny
	if request.DryRun && v.cause == "" && len(decision.Result.Findings) > 0 {
		denied = g.denies(ctx, request.Input)
	}
	if cause = v.cause; cause == "" && denied {
		cause = causeRule
	}
	if !b.dryRun && len(decision.Result.Findings)+len(decision.Result.Void) > 0 && g.worthLogging(b, cause, decision.Result) {
		g.options.Log.Record(ctx, decision)
	}
	return decision.Result, cause
}

// denies asks the rules without counting or logging.
func (g *Guard) denies(ctx context.Context, in *input.Input) bool {
	return g.options.Engine.Judge(ctx, policies.Request{Input: in, Trial: true}).Result.Action == input.Deny
}

type loggedRefusal struct {
	what string
	at   time.Time
}

func (g *Guard) worthLogging(b *binding, cause string, result input.Result) bool {
	if cause == "" {
		return true
	}
	next := loggedRefusal{fmt.Sprint(b.node, result.Findings), time.Now()}
	stored, _ := g.logged.Get(b.pod.uid)
	if last, ok := stored.(loggedRefusal); ok && last.what == next.what && next.at.Sub(last.at) < relogAfter {
		return false
	}
	g.logged.Add(b.pod.uid, next)
	return true
}
