package fleet

import (
	"errors"
	"fmt"
	"slices"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
)

// Node is what is known of one node. Its methods change nothing.
type Node struct {
	Name string
	// Err says why neither a room nor an agent tells its state.
	Err error
	// Status is nil unless its agent was asked, and answered.
	Status *query.Status
	// Headroom is what its pods leave unrequested. If they could not be listed, it is all that is allocatable.
	// It is nil if the Node could not be read either.
	Headroom corev1.ResourceList

	// ledger is the status's, and takes precedence over the room.
	ledger    *nrt.Ledger
	room      *nrt.Room
	published *v1alpha2.NodeResourceTopology
	object    *corev1.Node
	// behind says that the room does not account for exactly the node's pods.
	behind bool
}

// Ledger returns the agent's account, or else the room's, which has only settings and amounts. It is nil if Err is set.
func (n Node) Ledger() *nrt.Ledger {
	if n.ledger == nil && n.room != nil {
		return n.room.Ledger()
	}
	return n.ledger
}

// Largest is [nrt.Ledger.Largest].
func (n Node) Largest() []map[string]int64 {
	switch {
	case n.ledger != nil:
		return n.ledger.Largest()
	case n.room != nil:
		return n.room.Largest()
	}
	return nil
}

// Unknown says why there can be no verdict on this node, or returns nil.
func (n Node) Unknown() error {
	if n.Status != nil {
		if fault := n.Status.Fault(query.SourcePodResources); fault != "" {
			return errors.New("the kubelet cannot be read: " + fault)
		}
	}
	return n.Err
}

// Fit gives the verdict on a pod, with remedies. Only an agent's answer has holders and pods to move.
func (n Node) Fit(pod *corev1.Pod) nrt.Fit {
	switch err := n.Unknown(); {
	case err != nil:
		return nrt.Fit{Node: n.Name, Verdict: nrt.CannotTell, Why: err.Error()}
	case n.ledger != nil:
		return n.ledger.Fit(pod, n.Headroom)
	default:
		return n.room.Fit(pod, n.Headroom)
	}
}

// MaxPods is more than any kubelet runs. Only a count that nothing bounds reaches it.
const MaxPods = 5000

// Fill places up to limit copies of a pod, and returns the node that they leave.
func (n Node) Fill(pod *corev1.Pod, limit int) (nrt.Filling, Node) {
	var filling nrt.Filling
	limit = min(limit, MaxPods)
	switch {
	case n.Unknown() != nil:
		fit := n.Fit(pod)
		return nrt.Filling{ByTotals: -1, First: fit, Next: fit}, n
	case n.ledger != nil:
		filling, n.ledger = n.ledger.Fill(pod, n.Headroom, limit)
	default:
		filling, n.room = n.room.Fill(pod, n.Headroom, limit)
	}
	if n.Headroom = filling.Headroom; filling.Next.Verdict == nrt.Fits && filling.Pods == MaxPods {
		filling.Next = nrt.Fit{Node: n.Name, Verdict: nrt.CannotTell, Why: "only the node's totals limit this pod, and they are not known"}
	}
	return filling, n
}

// Admitted says whether the kubelet has admitted a pod of the cluster.
// If it is still deciding, the returned node is without what the pod has been given so far.
func (n Node) Admitted(pod *corev1.Pod) (bool, Node) {
	if n.Unknown() != nil || pod.UID == "" || pod.Spec.NodeName != n.Name {
		return false, n
	}
	started := pod.Status.StartTime != nil && !kube.Finished(pod)
	if n.ledger == nil {
		return started || n.room.Accounts(nrt.KubeletUID(pod)) && !kube.Finished(pod), n
	}
	i := slices.IndexFunc(n.ledger.Pods, func(p nrt.Pod) bool { return p.UID == nrt.KubeletUID(pod) })
	if i >= 0 && !started {
		n.ledger = n.ledger.Without(n.ledger.Pods[i].Key())
	}
	return i >= 0 && started, n
}

// Eligible returns a test of whether a pod's node name, selector, affinity and tolerations allow a node.
// A node whose object was not read passes.
func Eligible(pod *corev1.Pod) func(Node) bool {
	eligible := kube.Eligible(pod)
	return func(n Node) bool {
		switch {
		case n.object == nil:
			return true
		case pod.Spec.NodeName != "":
			return pod.Spec.NodeName == n.Name
		default:
			return eligible(n.object)
		}
	}
}

// Doubts returns the reasons why the node may have less left than it seems to.
func (n Node) Doubts() []string {
	switch {
	case n.Status != nil && n.Status.Fault(query.SourceCheckpoints) != "":
		return []string{"the kubelet's checkpoints are not read, so what other pods' init containers hold counts as free"}
	case n.Status == nil && n.behind:
		return []string{"the published state lags behind the node's pods; if that lasts, see topokeeper doctor"}
	}
	return nil
}

// Exclusions says where exclude-lists make the node's object, which a NUMA-aware scheduler
// reads, differ from the kubelet's account of the resources that a pod asks for.
func (n Node) Exclusions(pod *corev1.Pod) []string {
	if n.published == nil || n.Unknown() != nil {
		return nil
	}
	var notes []string
	ledger := n.Ledger()
	for _, name := range ledger.ResourceNames() {
		if !AsksFor(pod, corev1.ResourceName(name)) {
			continue
		}
		var listed, exists bool
		var extra int64
		for position, zone := range n.published.Zones[:min(len(n.published.Zones), len(ledger.Zones))] {
			amount := ledger.Zones[position].Resources[name]
			exists = exists || amount.Allocatable > 0
			for _, shown := range zone.Resources {
				if shown.Name == name {
					listed, extra = true, extra+shown.Available.Value()-amount.Available
				}
			}
		}
		if exists && !listed {
			notes = append(notes, name+" is excluded from the node's object, so a NUMA-aware scheduler does not check it by zone, though the kubelet does")
		} else if extra > 0 {
			notes = append(notes, fmt.Sprintf("a NUMA-aware scheduler sees %s more %s free than the kubelet has, because the node's object excludes %s",
				nrt.Readable(nrt.Quantity(name, extra)), name, n.excludedPods()))
		}
	}
	return notes
}

func (n Node) excludedPods() string {
	if n.Status == nil || len(n.Status.Excluded.Pods) == 0 {
		return "some pods"
	}
	return output.Some(n.Status.Excluded.Pods, 3)
}

// AsksFor says whether any container of a pod requests a resource.
func AsksFor(pod *corev1.Pod, name corev1.ResourceName) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		request, limit := c.Resources.Requests[name], c.Resources.Limits[name]
		return !request.IsZero() || !limit.IsZero()
	})
}
