package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/k8stopologyawareschedwg/podfingerprint"
	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/kube"
)

// catchUp is how long the agent and the API server may disagree about a pod that has just changed.
const catchUp = 30 * time.Second

// fingerprint works out, from the API server alone, which pods the scheduler
// counts, and names those on which the agent differs.
func (r *report) fingerprint(n *node, now time.Time) {
	const check = "fingerprint"
	switch {
	case n.status == nil || n.probed || n.status.Object == nil:
		return
	case n.object == nil || n.apiErr != nil:
		r.skipped(check, n.whyNoAPI())
		return
	case !slices.ContainsFunc(n.status.Object.Attributes, func(a v1alpha2.AttributeInfo) bool { return a.Name == podfingerprint.Attribute }):
		r.add(Warning, check, "the object has no fingerprint, so a scheduler that caches never reloads this node", "run the agent without --pods-fingerprint=false")
		return
	}
	rule := cmp.Or(n.status.FingerprintRule, "master") // An agent without the key follows master.
	shared := n.status.InformerMode == "Shared"
	var stuck, missed, finished, changing []string
	extra := slices.Clone(n.status.Ledger.Counted)
	for _, pod := range n.pods {
		key, phase := pod.Namespace+"/"+pod.Name, pod.Status.Phase
		ours := slices.Contains(extra, key)
		extra = slices.DeleteFunc(extra, func(other string) bool { return other == key })
		counts := schedulerCounts(pod, rule, n.status.Object)
		pending, done := phase == corev1.PodPending, kube.Finished(pod)
		if counts && done {
			finished = append(finished, key)
		}
		switch theirs := counts && !pending && (phase == corev1.PodRunning || !shared); {
		case theirs == ours:
		case now.Sub(lastChange(pod)) < catchUp:
			changing = append(changing, key)
		case ours && pending:
			stuck = append(stuck, key)
		default:
			missed = append(missed, key)
		}
	}
	before := len(r.findings)
	if len(stuck) > 0 {
		r.add(Problem, check, "the scheduler cannot match it while these pods are bound but not admitted: "+output.Some(stuck, 5), "see what the kubelet's log says of them, or delete them")
	}
	if missed = append(missed, extra...); len(missed) > 0 {
		r.add(Problem, check, "the agent and the API server disagree on these pods: "+output.Some(missed, 5), "if it lasts, check the agent's watch on pods in its log")
	}
	if len(changing) > 0 {
		r.add(Warning, check, "it differs while these pods start or stop: "+output.Some(changing, 5), "run doctor again in a minute")
	}
	if len(finished) > 0 {
		other := map[bool]string{false: "Shared", true: "Dedicated"}[shared]
		r.add(Warning, check, fmt.Sprintf("if the scheduler's informerMode is %s, these finished pods make it differ: %s", other, output.Some(finished, 5)),
			"give the agent's configuration the scheduler's informerMode, or delete them")
	}
	if len(r.findings) == before {
		r.ok(check, "the agent counts the pods that the scheduler counts, by fingerprintRule "+rule)
	}
}

func lastChange(pod *corev1.Pod) time.Time {
	last := pod.CreationTimestamp.Time
	if start := pod.Status.StartTime; start != nil && start.After(last) {
		last = start.Time
	}
	for _, condition := range pod.Status.Conditions {
		if condition.LastTransitionTime.After(last) {
			last = condition.LastTransitionTime.Time
		}
	}
	return last
}

// schedulerCounts is the scheduler's rule. It is written apart from the agent's, or the check could not fail.
// Releases look at every container and every extended resource. Master leaves out plain init
// containers, and the resources that the object does not list.
func schedulerCounts(pod *corev1.Pod, rule string, object *v1alpha2.NodeResourceTopology) bool {
	if rule == "all" {
		return true
	}
	first := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return rule == "master" && (c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways)
	})
	for _, c := range append(first, pod.Spec.Containers...) {
		for key, amount := range c.Resources.Requests {
			name := string(key)
			published := slices.ContainsFunc(object.Zones, func(z v1alpha2.Zone) bool {
				return slices.ContainsFunc(z.Resources, func(r v1alpha2.ResourceInfo) bool { return r.Name == name })
			})
			device := strings.Contains(name, "/") && !strings.Contains(name, corev1.ResourceDefaultNamespacePrefix)
			pinned := name == "memory" || strings.HasPrefix(name, "hugepages-") || name == "cpu" && amount.MilliValue()%1000 == 0
			if device && (published || rule != "master") || pinned && amount.Sign() > 0 && pod.Status.QOSClass == corev1.PodQOSGuaranteed {
				return true
			}
		}
	}
	return false
}
