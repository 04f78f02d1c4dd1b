// Package explain says whether pods fit on nodes, and if not, why and what would.
package explain

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/fleet"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/workload"
	"github.com/topokeeper/topokeeper/internal/fanout"
	"github.com/topokeeper/topokeeper/nrt"
)

// Question is what to explain: an object in the cluster, or manifests.
type Question struct {
	Name      string
	Files     []string
	Namespace string
	// Replicas, unless nil, replaces the number of pods of each template.
	Replicas *int
}

// Run prints the answer. Its error is an [output.ExitStatus] if some pod does not fit, or may not.
func Run(cmd *cobra.Command, source *nodes.Source, format *output.Format, q Question) error {
	ctx := cmd.Context()
	workloads, err := q.workloads(cmd, source)
	if err != nil {
		return err
	}
	// A pod that has a node is tried there, unless a flag chooses others.
	subject := workloads[0].Pod
	chosen := len(source.Selection.Nodes) > 0 || source.Selection.NodeSelector != ""
	if !chosen && subject.UID != "" && subject.Spec.NodeName != "" {
		source.Selection.Nodes = []string{subject.Spec.NodeName}
	}
	f, err := fleet.WithTotals(ctx, source, subject.UID)
	if err != nil {
		return err
	}
	var pods []*corev1.Pod
	for _, w := range workloads {
		pods = append(pods, w.Pod)
	}
	f.MarkClaims(ctx, pods...)

	explanations := explainWithAgents(ctx, f, workloads, chosen, format.Name != "table")
	explanations[0].Rejection = rejectionOf(ctx, f, subject)
	w := cmd.OutOrStdout()
	if err := format.Print(w, explanations, func() error { return printAll(w, format, explanations) }); err != nil {
		return err
	}
	return exitStatus(explanations)
}

func (q Question) workloads(cmd *cobra.Command, source *nodes.Source) (all []workload.Workload, err error) {
	namespace := workload.Namespace(q.Namespace, source.Kubeconfig)
	switch {
	case (q.Name != "") == (len(q.Files) > 0):
		return nil, errors.New("name one pod in the cluster, or give a manifest with -f")
	case q.Replicas != nil && *q.Replicas < 0:
		return nil, errors.New("--replicas must not be negative")
	case q.Name != "":
		all, err = workload.Named(cmd.Context(), source.Kubeconfig, namespace, q.Name)
	default:
		all, err = workload.FromFiles(cmd.Context(), source.Kubeconfig, q.Files, cmd.InOrStdin(), namespace)
	}
	for i := range all {
		if w := &all[i]; q.Replicas != nil {
			// A pod of the cluster then stands for new ones like it.
			if w.Pod.UID != "" {
				w.Pod.UID, w.Pod.Spec.NodeName, w.Pod.Status = "", "", corev1.PodStatus{QOSClass: w.Pod.Status.QOSClass}
			}
			w.Count, w.PerNode = *q.Replicas, false
		}
	}
	return all, err
}

// explainWithAgents answers from the rooms, and again if agents can add holders and moves.
// A table has those only if a few nodes need them, as each agent costs a port-forward.
func explainWithAgents(ctx context.Context, f *fleet.Fleet, workloads []workload.Workload, chosen, everyHolder bool) []explanation {
	explanations := explain(f, workloads, chosen)
	wanted := map[string]bool{}
	for _, e := range explanations {
		for _, n := range e.Nodes {
			if len(e.Nodes) == 1 || n.Admitted || !n.RuledOut && (n.Verdict == nrt.DoesNotFit || n.Next != nil && everyHolder) {
				wanted[n.Node] = true
			}
		}
	}
	if len(wanted) > fanout.Limit && !everyHolder {
		return explanations
	}
	if f.Ask(ctx, func(n fleet.Node) bool { return wanted[n.Name] && n.Err == nil }) {
		explanations = explain(f, workloads, chosen)
	}
	for i, e := range explanations {
		if f.NoAgent != nil && slices.ContainsFunc(e.Nodes, func(n nodeFit) bool { return n.Admitted || len(n.Shortages) > 0 }) {
			explanations[i].Notes = append(explanations[i].Notes, "only an agent knows who holds what: "+f.NoAgent.Error())
		}
	}
	return explanations
}

func exitStatus(explanations []explanation) error {
	var status error
	for _, e := range explanations {
		switch {
		case e.Fitting >= e.Wanted:
		case slices.ContainsFunc(e.Nodes, nodeFit.undecided):
			status = output.Failed
		default:
			return output.ExitStatus(1)
		}
	}
	return status
}
