// Package capacity counts how many more pods of one shape fit on each node, and what they would leave stranded.
package capacity

import (
	"errors"
	"fmt"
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

// Question gives the pod's shape: entries such as "cpu=8", or manifests with one pod template.
type Question struct {
	Requests, Files []string
}

type report struct {
	// Total is how many pods the kubelets would admit.
	Total int `json:"total"`
	// AtMost says that the nodes' total requests are not known, so that fewer may fit.
	AtMost bool `json:"atMost,omitempty"`
	// Scheduler is how many fit by the nodes' totals alone. It is absent if those are not known.
	Scheduler *int     `json:"scheduler,omitempty"`
	Stranded  []strand `json:"stranded,omitempty"`
	// Undecided counts the nodes that may take more than is given, and RuledOut those that the pod may not go to.
	Undecided int      `json:"undecided,omitempty"`
	RuledOut  int      `json:"ruledOut,omitempty"`
	Nodes     []node   `json:"nodes"`
	Notes     []string `json:"notes,omitempty"`
}

type node struct {
	Node      string         `json:"node"`
	Pods      int            `json:"pods"`
	Zones     map[string]int `json:"zones,omitempty"`
	Scheduler *int           `json:"scheduler,omitempty"`
	Stranded  []strand       `json:"stranded,omitempty"`
	// Undecided says that there is no telling whether one more fits. Why is about that one.
	Undecided bool   `json:"undecided,omitempty"`
	Why       string `json:"why"`

	notes []string
}

// Run prints the count. Its error is [output.Failed] if no node can tell.
func Run(cmd *cobra.Command, source *nodes.Source, format *output.Format, q Question) error {
	w, err := q.workload(cmd, source)
	if err != nil {
		return err
	}
	f, err := fleet.WithTotals(cmd.Context(), source, "")
	if err != nil {
		return err
	}
	w.Pod.Spec.NodeName = ""
	f.MarkClaims(cmd.Context(), w.Pod)
	r := count(f, w.Pod)
	r.Notes = append(r.Notes, w.Unchecked()...)
	out := cmd.OutOrStdout()
	if err := format.Print(out, r, func() error { return r.print(out, format) }); err != nil {
		return err
	}
	if r.Total == 0 && r.Undecided > 0 && r.Undecided == len(r.Nodes) {
		return output.Failed
	}
	return nil
}

func (q Question) workload(cmd *cobra.Command, source *nodes.Source) (workload.Workload, error) {
	if (len(q.Requests) > 0) == (len(q.Files) > 0) {
		return workload.Workload{}, errors.New("give the pod's size with --request, as in cpu=8,memory=32Gi, or a manifest with -f")
	}
	if len(q.Requests) > 0 {
		return workload.FromRequests(q.Requests)
	}
	all, err := workload.FromFiles(cmd.Context(), source.Kubeconfig, q.Files, cmd.InOrStdin(), workload.Namespace("", source.Kubeconfig))
	switch {
	case err != nil:
		return workload.Workload{}, err
	case len(all) > 1:
		return all[0], fmt.Errorf("there are %d pod templates, such as %s and %s; give one, or see with topokeeper explain whether they fit together", len(all), all[0].Name(), all[1].Name())
	case all[0].Unknown != "":
		return all[0], fmt.Errorf("%s: cannot tell: %s", all[0].Name(), all[0].Unknown)
	}
	return all[0], nil
}

func count(f *fleet.Fleet, pod *corev1.Pod) report {
	defer output.Progress("Placing the pods")()
	eligible := fleet.Eligible(pod)
	candidates := slices.DeleteFunc(slices.Clone(f.Nodes), func(n fleet.Node) bool { return !eligible(n) })
	r := report{AtMost: f.NoTotals != nil, RuledOut: len(f.Nodes) - len(candidates), Nodes: make([]node, len(candidates))}
	fanout.Each(len(candidates), func(i int) { r.Nodes[i] = countOn(candidates[i], pod, f.NoTotals == nil) })

	if f.NoTotals == nil {
		r.Scheduler = new(0)
	}
	var remarks fleet.Remarks
	for _, n := range r.Nodes {
		r.Total, r.Stranded = r.Total+n.Pods, addStrands(r.Stranded, n.Stranded)
		if n.Scheduler != nil {
			*r.Scheduler += *n.Scheduler
		}
		if n.Undecided {
			r.Undecided++
		}
		remarks.Add(n.Node, n.notes...)
	}
	r.Notes = append(remarks.Lines(len(r.Nodes)), f.Notes()...)
	if r.RuledOut > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("the pod's node selector, node affinity or tolerations rule out %d of the %d nodes", r.RuledOut, len(f.Nodes)))
	}
	if f.NoTotals != nil {
		r.Notes = append(r.Notes, "the nodes' total requests were not checked: "+f.NoTotals.Error())
	}
	return r
}

func countOn(n fleet.Node, pod *corev1.Pod, totalsKnown bool) node {
	filling, after := n.Fill(pod, fleet.MaxPods)
	if filling.Pods == fleet.MaxPods {
		filling.Pods, filling.Zones = 0, nil
	}
	result := node{
		Node: n.Name, Pods: filling.Pods, Zones: filling.Zones, Why: filling.Next.Why,
		Undecided: filling.Next.Verdict == nrt.CannotTell, notes: slices.Concat(filling.First.Notes, n.Doubts()),
	}
	if totalsKnown && filling.ByTotals >= 0 {
		result.Scheduler = &filling.ByTotals
	}
	if !result.Undecided {
		result.Stranded = stranded(after, pod, filling.Next, totalsKnown)
	}
	return result
}
