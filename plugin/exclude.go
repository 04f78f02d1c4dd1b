//go:build linux

package plugin

import (
	"context"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/plugin/internal/snapshot"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
	"github.com/topokeeper/topokeeper/policies/input"
)

// excluder remembers the last evaluation of the exclude rules, so that a pass which changes none of their input costs none.
type excluder struct {
	revision string
	input    *input.ExcludeInput
	result   input.Exclusions
	failure  string
}

func (a *Agent) exclusions(ctx context.Context, s *snapshot.Snapshot) input.Exclusions {
	policy, e := a.o.Engine.State(), &a.excluder
	in := &input.ExcludeInput{Node: s.Node, Resources: s.Ledger.ResourceNames(), Pods: []input.Pod{}}
	if policy.ExcludesPods {
		for _, pod := range s.Ledger.Pods {
			known := containers.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
			in.Pods = append(in.Pods, *snapshot.Pod(known, s.Reading.Pods[pod.Key()], a.cluster.NamespaceLabels(pod.Namespace)))
		}
	}
	if e.failure != "" || e.revision != policy.Revision || !reflect.DeepEqual(e.input, in) {
		a.metrics.excludeEvaluations.Inc()
		result, err := a.o.Engine.Exclude(ctx, in)
		failure := ""
		if err != nil {
			failure = err.Error()
			if failure != e.failure {
				a.o.Logger.Warn("an exclude rule failed, and keeps its last result", "error", err)
				a.cluster.WarnNode("ExcludeRuleFailed", failure)
			}
		}
		if !slices.Equal(result.Resources, e.result.Resources) || !slices.Equal(result.Pods, e.result.Pods) {
			if a.o.Log != nil {
				a.o.Log.Note(decisionlog.PathExclude, policy.Revision, "", "", in, result)
			}
			a.warnOfExclusions(e.result.Resources, result.Resources)
		}
		*e = excluder{revision: policy.Revision, input: in, result: result, failure: failure}
	}

	result := e.result
	if a.o.OnlyNamespace != "" {
		result.Pods = slices.Clone(result.Pods)
		for _, pod := range s.Ledger.Pods {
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
