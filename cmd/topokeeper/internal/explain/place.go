package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/fleet"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/picture"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/placement"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/workload"
	"github.com/topokeeper/topokeeper/internal/fanout"
	"github.com/topokeeper/topokeeper/nrt"
)

// explanation is the answer for the pods of one template.
type explanation struct {
	Pod string `json:"pod"`
	// Placed pods have a node already. Wanted is how many more need one, and Fitting how many of those fit.
	Placed  int `json:"placed,omitempty"`
	Wanted  int `json:"wanted"`
	Fitting int `json:"fitting"`
	// AtMost says that the nodes' total requests are not known, so that fewer may fit.
	AtMost    bool       `json:"atMost,omitempty"`
	Rejection *rejection `json:"rejection,omitempty"`
	Nodes     []nodeFit  `json:"nodes"`
	Notes     []string   `json:"notes,omitempty"`
}

// nodeFit has the verdict on the first pod that would come to a node.
type nodeFit struct {
	nrt.Fit
	Kubelet string `json:"kubelet,omitempty"`
	// Pods is how many were placed here, and Zones counts them by zone.
	Pods  int            `json:"pods"`
	Zones map[string]int `json:"zones,omitempty"`
	// Next is the verdict on the pod after those, if one was left that the node could not take.
	Next *nrt.Fit `json:"next,omitempty"`
	// RuledOut says that the scheduler would not consider the node.
	RuledOut bool `json:"ruledOut,omitempty"`
	// Admitted says that the pod is there already, so that this is no prediction.
	Admitted bool `json:"admitted,omitempty"`
	// DeniedBy has the rules that keep a container of the admitted pod from starting.
	DeniedBy []string `json:"deniedBy,omitempty"`
}

func (n nodeFit) undecided() bool {
	return n.Verdict == nrt.CannotTell || n.Next != nil && n.Next.Verdict == nrt.CannotTell
}

// explain places the workloads in turn, each on what the earlier ones leave.
// Chosen says that a flag names the nodes, which overrides a pod's own nodeName.
func explain(f *fleet.Fleet, workloads []workload.Workload, chosen bool) []explanation {
	defer output.Progress("Placing the pods")()
	left := slices.Clone(f.Nodes)
	var explanations []explanation
	for _, w := range workloads {
		e := place(w, f.Nodes, left, chosen)
		e.AtMost, e.Notes = f.NoTotals != nil, append(w.Unchecked(), f.Notes()...)
		for i, n := range e.Nodes {
			if f.NoTotals != nil && n.Verdict == nrt.Fits && !n.Admitted {
				e.Nodes[i].Notes = append(e.Nodes[i].Notes, "the node's total requests were not checked: "+f.NoTotals.Error())
			}
		}
		explanations = append(explanations, e)
	}
	return explanations
}

// place fills the nodes in order of name, and takes what it places from left. Now has the nodes as they really are.
func place(w workload.Workload, now, left []fleet.Node, chosen bool) explanation {
	e := explanation{Pod: w.Name(), Placed: w.Placed, Wanted: max(0, w.Count-w.Placed), Nodes: make([]nodeFit, len(left))}
	if w.PerNode {
		e.Wanted = 0
	}
	eligible := eligibleFor(w.Pod, chosen)
	// asked has the node as each verdict with remedies is to see it.
	asked := make([]*fleet.Node, len(left))
	for i := range left {
		admitted, n := left[i].Admitted(w.Pod)
		fit := &e.Nodes[i]
		switch fit.Node = n.Name; {
		case w.Unknown != "":
			fit.Verdict, fit.Why = nrt.CannotTell, w.Unknown
		case admitted:
			*fit, e.Fitting = admittedFit(n, w.Pod), e.Wanted
		case !eligible(n):
			fit.Verdict, fit.Why, fit.RuledOut = nrt.DoesNotFit, "its node selector, node affinity or tolerations rule this node out", true
		case w.PerNode && w.PlacedOn[n.Name]:
			fit.Verdict, fit.Admitted = nrt.Fits, true
		default:
			limit := e.Wanted - e.Fitting
			if w.PerNode {
				limit, e.Wanted = 1, e.Wanted+1
			}
			if asked[i] = &n; limit > 0 {
				var filling nrt.Filling
				filling, left[i] = n.Fill(w.Pod, limit)
				if e.Fitting += filling.Pods; filling.Pods > 0 {
					fit.Fit, fit.Pods, fit.Zones = filling.First, filling.Pods, filling.Zones
				}
				if filling.Pods > 0 && filling.Pods < limit {
					fit.Next = &filling.Next
				}
			}
		}
	}
	fanout.Each(len(left), func(i int) {
		fit := &e.Nodes[i]
		if ledger := now[i].Ledger(); ledger != nil {
			fit.Kubelet = picture.Settings(ledger.Kubelet)
		}
		if asked[i] == nil {
			return
		}
		if fit.Pods == 0 {
			fit.Fit = asked[i].Fit(w.Pod)
		}
		if fit.Verdict == nrt.Fits {
			fit.Notes = append(fit.Notes, now[i].Doubts()...)
		}
		fit.Notes = append(fit.Notes, now[i].Exclusions(w.Pod)...)
	})
	return e
}

func eligibleFor(pod *corev1.Pod, chosen bool) func(fleet.Node) bool {
	if !chosen {
		return fleet.Eligible(pod)
	}
	unbound := *pod
	unbound.Spec.NodeName = ""
	eligible := fleet.Eligible(&unbound)
	return func(n fleet.Node) bool { return n.Name == pod.Spec.NodeName || eligible(n) }
}

// admittedFit shows where a pod is. Without the agent, only the pod's status tells that a container cannot start.
func admittedFit(n fleet.Node, pod *corev1.Pod) nodeFit {
	fit := nodeFit{Fit: nrt.Fit{Node: n.Name, Verdict: nrt.Fits}, Admitted: true}
	if n.Status == nil {
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if waiting := c.State.Waiting; waiting != nil && waiting.Reason == "CreateContainerError" {
				fit.Notes = append(fit.Notes, fmt.Sprintf("container %s cannot be created: %s", c.Name, waiting.Message))
			}
		}
		return fit
	}
	for _, c := range placement.Of(n.Status) {
		if c.Namespace != pod.Namespace || c.Pod != pod.Name {
			continue
		}
		pinned := len(c.CPUs)+len(c.Memory)+len(c.Devices) > 0
		fit.Placements = append(fit.Placements, nrt.Placement{Container: c.Name, Pinned: pinned, Zones: c.Zones(), Aligned: c.Verdict == placement.Aligned})
		for _, how := range c.How {
			fit.Notes = append(fit.Notes, fmt.Sprintf("container %s is %s: %s", c.Name, c.Verdict, how))
		}
		if c.Verdict == placement.Denied {
			fit.DeniedBy = append(fit.DeniedBy, c.Rules...)
		}
	}
	slices.Sort(fit.DeniedBy)
	fit.DeniedBy = slices.Compact(fit.DeniedBy)
	return fit
}
