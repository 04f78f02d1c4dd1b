package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/internal/kube"
)

// Named returns the workloads of an object in the cluster. It takes POD, NAMESPACE/POD as the
// other commands print it, or kubectl's KIND/NAME. Where both readings exist, the pod wins.
func Named(ctx context.Context, config *nodes.Kubeconfig, namespace, argument string) ([]Workload, error) {
	c := &cluster{config: config}
	if err := c.connect(); err != nil {
		return nil, fmt.Errorf("%w, or give a manifest with -f", err)
	}
	prefix, name, qualified := strings.Cut(argument, "/")
	if !qualified {
		return c.pod(ctx, namespace, argument)
	}
	if prefix == "pod" || prefix == "pods" {
		return c.pod(ctx, namespace, name)
	}
	workloads, noPod := c.pod(ctx, prefix, name)
	if !apierrors.IsNotFound(noPod) && !apierrors.IsForbidden(noPod) {
		return workloads, noPod
	}
	kind, group, _ := strings.Cut(prefix, ".")
	stored, err := c.get(ctx, group, kind, namespace, name)
	object := unstructured.Unstructured{Object: stored}
	switch {
	case errors.Is(err, errNoSuchKind):
		return nil, noPod
	case err != nil:
		return nil, fmt.Errorf("in namespace %s: %w; check the name and your rights, or give its manifest with -f", namespace, err)
	case object.GetKind() == "Pod":
		return c.pod(ctx, namespace, name)
	}
	if workloads, err = fromObject(ctx, c, stored, nil); err != nil {
		return nil, err
	}
	if len(workloads) == 0 {
		return nil, fmt.Errorf("%s has no pod template; name a pod, or a workload such as a Job", argument)
	}
	if object.GetAPIVersion() == "batch/v1" && object.GetKind() == "Job" {
		workloads[0].Count = min(workloads[0].Count, completionsLeft(stored))
	}
	return workloads, c.countPlaced(ctx, &object, workloads)
}

func (c *cluster) pod(ctx context.Context, namespace, name string) ([]Workload, error) {
	pod, err := c.core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("in namespace %s: %w; for a rejected pod that is gone, see topokeeper decisions --at rejected", namespace, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; check that you may get the pod, or give its manifest with -f", err)
	}
	return []Workload{{Pod: pod, Count: 1}}, nil
}

// completionsLeft returns how many more pods of a Job have to succeed.
func completionsLeft(job map[string]any) int {
	conditions, _, _ := unstructured.NestedSlice(job, "status", "conditions")
	for _, condition := range conditions {
		if c, _ := condition.(map[string]any); c["status"] == "True" && (c["type"] == "Complete" || c["type"] == "Failed") {
			return 0
		}
	}
	completions, set, _ := unstructured.NestedInt64(job, "spec", "completions")
	succeeded, _, _ := unstructured.NestedInt64(job, "status", "succeeded")
	if !set {
		return maxCount
	}
	return int(max(0, completions-succeeded))
}

// countPlaced credits each of the object's pods that has a node to the workload that it is most like.
func (c *cluster) countPlaced(ctx context.Context, object *unstructured.Unstructured, workloads []Workload) error {
	selector := selectorOf(object)
	pods, err := c.core.Pods(object.GetNamespace()).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return fmt.Errorf("counting the pods that are placed: %w; the ClusterRole view gives that right, or give the manifest with -f", err)
	}
	descends := map[types.UID]bool{object.GetUID(): true}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if pod.Spec.NodeName == "" || kube.Finished(pod) || pod.DeletionTimestamp != nil || selector == "" && !c.descends(ctx, pod, descends) {
			continue
		}
		w := &workloads[0]
		for j := range workloads {
			if likeness(pod, &workloads[j]) > likeness(pod, w) {
				w = &workloads[j]
			}
		}
		if w.PlacedOn == nil {
			w.PlacedOn = map[string]bool{}
		}
		w.Placed++
		w.PlacedOn[pod.Spec.NodeName] = true
	}
	return nil
}

// selectorOf returns the object's spec.selector, or "" if it has none.
func selectorOf(object *unstructured.Unstructured) string {
	if plain, _, err := unstructured.NestedStringMap(object.Object, "spec", "selector"); err == nil {
		return labels.Set(plain).String()
	}
	var selector metav1.LabelSelector
	written, _, _ := unstructured.NestedMap(object.Object, "spec", "selector")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(written, &selector) != nil {
		return ""
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return ""
	}
	return parsed.String()
}

// descends follows an object's controllers up to one that is in known, and records each on the way.
// A controller that cannot be read ends the chain.
func (c *cluster) descends(ctx context.Context, child metav1.Object, known map[types.UID]bool) bool {
	owner := metav1.GetControllerOf(child)
	if owner == nil {
		return false
	}
	if _, seen := known[owner.UID]; !seen {
		known[owner.UID] = false
		parent, err := c.get(ctx, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group, owner.Kind, child.GetNamespace(), owner.Name)
		known[owner.UID] = err == nil && c.descends(ctx, &unstructured.Unstructured{Object: parent}, known)
	}
	return known[owner.UID]
}

// likeness ranks a workload by having the pod's containers, then their limits, then a pod still to place.
func likeness(pod *corev1.Pod, w *Workload) int {
	names, limits := true, true
	for _, want := range w.Pod.Spec.Containers {
		i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == want.Name })
		names = names && i >= 0
		limits = limits && i >= 0 && equality.Semantic.DeepEqual(pod.Spec.Containers[i].Resources.Limits, want.Resources.Limits)
	}
	rank := 0
	for _, holds := range []bool{names, limits, w.Placed < w.Count} {
		if rank *= 2; holds {
			rank++
		}
	}
	return rank
}
