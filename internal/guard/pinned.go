package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/ruleinput"
)

// What ties a pod to one node. These are values of a metric's label.
const (
	pinnedByKueue = "kueue"
	pinnedByClaim = "claim"
)

// checkPinEvery is how often a waiting pod's claims are read again, and its Event repeated.
const checkPinEvery = time.Minute

// pin is what limits a pod to some nodes, beside its own spec.
type pin struct {
	// by is empty unless only the refused node is left.
	by string
	// claims are where the pod's allocated claims can be used. A refused binding does not free them.
	claims    []*nodeaffinity.LazyErrorNodeSelector
	checkedAt time.Time
}

func (p *pin) allows(node *corev1.Node) bool {
	return !slices.ContainsFunc(p.claims, func(selector *nodeaffinity.LazyErrorNodeSelector) bool {
		matches, _ := selector.Match(node) // A term that cannot be parsed matches no node.
		return !matches
	})
}

// checkPins warns on each pod that cannot move from the node that refuses it. A busy node is no cause, as that passes.
func (s *steerer) checkPins(ctx context.Context, events *kube.Events, now time.Time) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for _, w := range s.waiting {
		if w.last.cause == causeBusy || now.Sub(w.pin.checkedAt) < checkPinEvery || ctx.Err() != nil {
			continue
		}
		object, advice := w.last.object, ""
		w.pin = pin{checkedAt: now}
		for _, name := range ruleinput.ClaimNames(object) {
			selector, err := s.claimNodes(ctx, object.Namespace, name)
			if err != nil {
				s.warnings.Do(func() {
					s.options.Logger.Warn("a refused pod's claim cannot be read", "claim", object.Namespace+"/"+name, "error", err)
				})
			}
			if selector == nil {
				continue
			}
			if w.pin.claims = append(w.pin.claims, nodeaffinity.NewLazyErrorNodeSelector(selector)); namesOneNode(selector) {
				w.pin.by, advice = pinnedByClaim, fmt.Sprintf("its ResourceClaim %s is allocated there. Make room on that node, or delete the pod and the claim", name)
			}
		}
		if pinnedToHostByKueue(object) {
			w.pin.by, advice = pinnedByKueue, "Kueue has assigned it to that host. Make room on that node, or have Kueue admit the workload again"
		}
		if w.pin.by != "" {
			message := fmt.Sprintf("The guard refuses to bind the pod to %s, and it cannot go elsewhere: %s.", w.last.node, advice)
			events.WarnPod(object.Namespace, object.Name, string(object.UID), "PinnedToRefusedNode", message)
		}
	}
}

func pinnedToHostByKueue(object *corev1.Pod) bool {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(object.Labels)), maps.Keys(object.Annotations))
	return object.Spec.NodeSelector[corev1.LabelHostname] != "" &&
		slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, "kueue.x-k8s.io/") })
}

// namesOneNode recognises the selector that the scheduler gives a claim on a node's own devices.
func namesOneNode(selector *corev1.NodeSelector) bool {
	return len(selector.NodeSelectorTerms) == 1 && slices.ContainsFunc(selector.NodeSelectorTerms[0].MatchFields, func(r corev1.NodeSelectorRequirement) bool {
		return r.Key == metav1.ObjectNameField && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1
	})
}

// claimNodes returns the nodes on which a claim can be used, or nil for all. That field is the same in each version of the API.
func (s *steerer) claimNodes(ctx context.Context, namespace, name string) (*corev1.NodeSelector, error) {
	for _, version := range []string{"v1", "v1beta2", "v1beta1"} {
		body, err := s.writes.RESTClient().Get().AbsPath("/apis/resource.k8s.io", version).Namespace(namespace).Resource("resourceclaims").Name(name).
			SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		var claim struct {
			Status struct {
				Allocation struct{ NodeSelector *corev1.NodeSelector }
			}
		}
		err = json.Unmarshal(body, &claim)
		return claim.Status.Allocation.NodeSelector, err
	}
	return nil, nil
}
