//go:build linux

package plugin

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/policies"
)

// maxDenial keeps a rule's messages from filling the pod's status.
const maxDenial = 4096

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

	input, object := a.input(a.current.Load(), policies.AtNode, asCreated(c))
	decision := a.o.Engine.Decide(deciding, input)
	a.o.Log.Record(recording, decision)

	var denials []string
	for _, finding := range decision.Result.Findings {
		switch finding.Action {
		case policies.Warn:
			a.warn(input, object, "PolicyWarning", finding)
		case policies.Deny:
			denials = append(denials, describe(finding))
		}
	}
	if decision.Result.Action != policies.Deny {
		return nil
	}
	message := "denied by topokeeper: " + strings.Join(denials, "; ")
	return errors.New(text.Clip(message, maxDenial))
}

func describe(finding policies.Finding) string { return "[" + finding.Rule + "] " + finding.Message }

// warn records an Event on the pod. A static pod's Events belong to its mirror, which has another UID.
func (a *Agent) warn(input *policies.Input, object *corev1.Pod, reason string, finding policies.Finding) {
	uid := input.Pod.UID
	if object != nil {
		uid = string(object.UID)
	}
	if input.Pod.Name != "" {
		a.cluster.WarnPod(input.Pod.Namespace, input.Pod.Name, uid, reason, describe(finding))
	}
}
