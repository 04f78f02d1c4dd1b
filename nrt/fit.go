package nrt

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/nrt/internal/admit"
)

// Verdict says whether the kubelet would admit a pod.
type Verdict string

// The verdicts.
const (
	Fits       Verdict = "fits"
	DoesNotFit Verdict = "does not fit"
	CannotTell Verdict = "cannot tell"
)

// Fit is what would become of a pod that arrived on a node now.
type Fit struct {
	Node    string  `json:"node"`
	Verdict Verdict `json:"verdict"`
	// Reason is what the kubelet would put in the rejected pod's status.
	Reason string `json:"reason,omitempty"`
	// Why is one sentence, for any verdict but Fits.
	Why        string      `json:"why,omitempty"`
	Placements []Placement `json:"placements,omitempty"`
	Shortages  []Shortage  `json:"shortages,omitempty"`
	// Resize and Move are two ways to make the pod fit, each tried and each enough alone.
	// Move lists the pods that would have to leave.
	Resize []Resize `json:"resize,omitempty"`
	Move   []string `json:"move,omitempty"`
	// Notes say what the kubelet would leave unaligned.
	Notes []string `json:"notes,omitempty"`
}

// Placement is where a container's exclusive CPUs, pinned memory and devices would be.
type Placement struct {
	Container string `json:"container"`
	// Pinned says that it would have any of them.
	Pinned bool `json:"pinned"`
	// Zones is empty if there is no telling which they would be.
	Zones []string `json:"zones,omitempty"`
	// Aligned says that the topology manager would vouch for them.
	Aligned bool `json:"aligned"`
}

// Shortage is one resource that keeps a pod out of a set of zones.
type Shortage struct {
	// Zones is empty for the node as a whole.
	Zones    []string          `json:"zones,omitempty"`
	Resource string            `json:"resource"`
	Wanted   resource.Quantity `json:"wanted"`
	Free     resource.Quantity `json:"free"`
	Short    resource.Quantity `json:"short"`
	// Obstacle is why even what is free cannot be used.
	Obstacle string `json:"obstacle,omitempty"`
	// Holders come largest first, after the pod itself if its earlier containers took some.
	Holders []Holder `json:"holders,omitempty"`
}

// Holder is a pod, as "namespace/name", and how much it has.
type Holder struct {
	Pod    string            `json:"pod"`
	Amount resource.Quantity `json:"amount"`
}

// Resize is a change to one container's request and limit.
type Resize struct {
	Container string            `json:"container"`
	Resource  string            `json:"resource"`
	From      resource.Quantity `json:"from"`
	To        resource.Quantity `json:"to"`
}

// Fit predicts whether the kubelet would admit pod, which is taken to be new to
// the node: see [Ledger.Without]. It need not have passed through an API server.
//
// A Ledger does not know what pods in the shared pool request. To check the
// node's totals too, pass its [Headroom]; otherwise pass nil.
func (l *Ledger) Fit(pod *corev1.Pod, headroom corev1.ResourceList) Fit {
	return l.fitterFor(pod, headroom).explain()
}

func (l *Ledger) fitterFor(pod *corev1.Pod, headroom corev1.ResourceList) *fitter {
	f := newFitter(l, pod, headroom)
	if l.unmodelled() == "" {
		f.node = l.admitNode()
	}
	return f
}

// Headroom returns what is left of a node's allocatable resources after the requests of its unfinished pods.
// A pod that is being resized counts for what the kubelet has allocated to it.
func Headroom(allocatable corev1.ResourceList, pods []*corev1.Pod) corev1.ResourceList {
	left := allocatable.DeepCopy()
	for _, pod := range pods {
		if kube.Finished(pod) {
			continue
		}
		for name, q := range admit.Requests(admit.Allocated(pod)) {
			if rest, ok := left[name]; ok {
				rest.Sub(q)
				left[name] = rest
			}
		}
	}
	return left
}

// Quantity returns a Ledger's amount of a resource as a quantity.
func Quantity(name string, amount int64) resource.Quantity { return admit.Quantity(name, amount) }

// Readable spells a quantity for people. Bytes are cut to two decimals.
func Readable(q resource.Quantity) string {
	if q.Format != resource.BinarySI && q.CmpInt64(1<<20) < 0 {
		return q.String()
	}
	value, unit := q.AsApproximateFloat64(), ""
	for _, larger := range []string{"Ki", "Mi", "Gi", "Ti", "Pi"} {
		if value >= 1024 {
			value, unit = value/1024, larger
		}
	}
	return strconv.FormatFloat(float64(int64(value*100))/100, 'f', -1, 64) + unit
}

func (r Resize) String() string {
	return fmt.Sprintf("%s of container %s from %s to %s", r.Resource, r.Container, Readable(r.From), &r.To)
}

// Remedies returns the changes that would make the pod fit, as alternatives.
func (f Fit) Remedies() []string {
	var remedies, changes []string
	for _, r := range f.Resize {
		changes = append(changes, r.String())
	}
	if len(changes) > 0 {
		remedies = append(remedies, "change "+strings.Join(changes, ", and "))
	}
	if len(f.Move) > 0 {
		remedies = append(remedies, "move "+strings.Join(f.Move, ", ")+" off the node")
	}
	return remedies
}

func (s Shortage) String() string {
	line := fmt.Sprintf("%s has %s of the %s %s wanted", cmp.Or(strings.Join(s.Zones, "+"), "the node"), Readable(s.Free), Readable(s.Wanted), s.Resource)
	if s.Obstacle != "" {
		line = fmt.Sprintf("%s is ruled out: %s", strings.Join(s.Zones, "+"), s.Obstacle)
	}
	if len(s.Holders) > 0 {
		line += "; held by " + s.HeldBy()
	}
	return line
}

// HeldBy names the three largest holders, and counts the rest.
func (s Shortage) HeldBy() string {
	var names []string
	for _, h := range s.Holders[:min(len(s.Holders), 3)] {
		names = append(names, fmt.Sprintf("%s (%s)", h.Pod, Readable(h.Amount)))
	}
	if more := len(s.Holders) - len(names); more > 0 {
		names = append(names, fmt.Sprint(more, " more"))
	}
	return strings.Join(names, ", ")
}
