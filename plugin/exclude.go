//go:build linux

package plugin

import (
	"context"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/policies"
)

// excluder remembers the last evaluation of the exclude rules, so that a pass which changes none of their input costs none.
type excluder struct {
	revision string
	input    *policies.ExcludeInput
	result   policies.Exclusions
	failure  string
}

func (a *Agent) exclusions(ctx context.Context, s *snapshot) policies.Exclusions {
	state, e := a.o.Engine.State(), &a.excluder
	input := &policies.ExcludeInput{Node: s.node, Resources: s.ledger.ResourceNames(), Pods: []policies.Pod{}}
	if state.ExcludesPods {
		for _, pod := range s.ledger.Pods {
			known := containers.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
			input.Pods = append(input.Pods, policyPod(known, s.reading.Pods[pod.Key()]))
		}
	}
	if e.failure != "" || e.revision != state.Revision || !reflect.DeepEqual(e.input, input) {
		a.metrics.excludeEvaluations.Inc()
		result, err := a.o.Engine.Exclude(ctx, input)
		failure := ""
		if err != nil {
			failure = err.Error()
			if failure != e.failure {
				a.o.Logger.Warn("an exclude rule failed, and keeps its last result", "error", err)
				a.cluster.WarnNode("ExcludeRuleFailed", failure)
			}
		}
		if !slices.Equal(result.Resources, e.result.Resources) || !slices.Equal(result.Pods, e.result.Pods) {
			a.o.Log.Note(policies.PathExclude, state.Revision, "", "", input, result)
			a.warnOfExclusions(e.result.Resources, result.Resources)
		}
		*e = excluder{revision: state.Revision, input: input, result: result, failure: failure}
	}

	result := e.result
	if a.o.OnlyNamespace != "" {
		result.Pods = slices.Clone(result.Pods)
		for _, pod := range s.ledger.Pods {
			if pod.Namespace != a.o.OnlyNamespace {
				result.Pods = append(result.Pods, pod.Key())
			}
		}
		slices.Sort(result.Pods)
		result.Pods = slices.Compact(result.Pods)
	}
	return result
}

func (a *Agent) warnOfExclusions(before, after []string) {
	for _, name := range after {
		essential := name == string(corev1.ResourceCPU) || name == string(corev1.ResourceMemory) || strings.HasPrefix(name, corev1.ResourceHugePagesPrefix)
		if essential && !slices.Contains(before, name) {
			message := name + " is excluded, so the scheduler will refuse this node to every pod that asks for it; exclude only devices unless that is meant"
			a.o.Logger.Warn(message)
			a.cluster.WarnNode("EssentialResourceExcluded", message)
		}
	}
}
