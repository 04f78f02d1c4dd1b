package placement

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/input"
)

// alignmentRules are the built-in rules that are about where a container runs.
var alignmentRules = []string{
	"cpus-span-zones", "cpuset-drift", "device-away-from-cpus", "dra-numa-alignment", "exclusive-cpus-lost",
	"memory-away-from-cpus", "remote-memory", "shared-cpus-away", "shared-on-exclusive-cpus",
}

// builtIn has no configuration, so turning a rule off on the nodes does not change a verdict.
var builtIn = sync.OnceValues(func() (*policies.Engine, error) { return policies.Load(context.Background(), policies.Options{}) })

type judge struct {
	status *query.Status
	node   *input.Node
}

// decide sets the verdict. running is nil if the runtime does not have the container, and listed says that the kubelet does.
func (j judge) decide(c *Container, running *query.Container, listed bool) {
	c.Verdict = Unknown
	if running == nil {
		c.How = []string{"the runtime does not list it"}
		return
	}
	result, err := j.audit(running)
	if err != nil {
		c.How = []string{err.Error()}
		return
	}
	for _, finding := range result.Findings {
		cause, _, _ := strings.Cut(finding.Message, "; ") // The remedy follows.
		c.Verdict, c.How, c.Rules = Misaligned, append(c.How, cause), slices.Compact(append(c.Rules, finding.Rule))
	}
	if c.Verdict == Misaligned {
		return
	}
	for _, void := range result.Void {
		c.How = append(c.How, fmt.Sprintf("the rule %s gave no answer: %s", void.Rule, void.Reason))
	}
	c.How = append(c.How, j.missingFacts(c, running, listed)...)
	switch {
	case c.How != nil:
	case running.Exclusive != nil && *running.Exclusive:
		c.Verdict = Aligned
	default:
		c.Verdict = Shared
	}
}

// audit returns what the agent's audit reports if the container stays as it is.
func (j judge) audit(running *query.Container) (input.Result, error) {
	engine, err := builtIn()
	if err != nil {
		return input.Result{}, fmt.Errorf("the built-in rules do not load: %w", err)
	}
	container := running.Container
	if container.Locality != nil {
		// The audit waits a minute before it raises an Event for remote memory. A listing shows the present.
		lasting := *container.Locality
		lasting.RemoteSeconds, container.Locality = math.MaxInt32, &lasting
	}
	return engine.Judge(context.Background(), policies.Request{
		Input: &input.Input{At: input.AtAudit, Node: j.node, Pod: &input.Pod{Namespace: running.Namespace, Name: running.Pod}, Container: &container},
		Only:  func(rule string) bool { return slices.Contains(alignmentRules, rule) },
		Trial: true,
	}).Result, nil
}

// missingFacts says what the rules could not see. Their silence then does not mean that the container is aligned.
func (j judge) missingFacts(c *Container, running *query.Container, listed bool) (missing []string) {
	switch {
	case !listed:
		return []string{"the kubelet does not list it"}
	case !running.Live:
		return []string{"its cgroup could not be read"}
	case len(c.CPUs) == 0:
		return nil
	case running.Exclusive == nil:
		return []string{"the kubelet has not finished admitting its pod"}
	case *running.Exclusive && !slices.Equal(running.CPUs, running.AssignedCPUs):
		return []string{"the CPU manager has yet to correct its cpuset"}
	case len(j.node.Zones) == 1:
		return nil
	}
	for _, d := range c.Devices {
		if len(d.Zones) == 0 && !j.status.NeedsNoZone(d.Kind) {
			missing = append(missing, fmt.Sprintf("%s %s reports no zone", d.Kind, d.ID))
		}
	}
	if len(c.Devices) > 0 && running.Devices == nil {
		missing = append(missing, "the agent does not know all of its devices")
	}
	confined := !slices.ContainsFunc(running.MemoryZones, func(zone string) bool { return c.CPUs[zone] == "" })
	if len(c.Memory) == 0 && !confined && (running.Locality == nil || len(running.Locality.Memory) == 0) {
		missing = append(missing, "its memory is not pinned, and where it lies was not measured")
	}
	return missing
}
