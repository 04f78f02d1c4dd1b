// Package workload turns manifests, objects in a cluster and lists of requests into the pods that they would run.
// It finds pod templates as the rules do.
package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies/manifest"
)

// maxCount is above any cluster's number of pods, and keeps products of counts from overflowing.
const maxCount = 1 << 30

// Workload is some pods that are all alike.
type Workload struct {
	// Pod is one of them. It has a UID only if it is a pod of the cluster.
	Pod *corev1.Pod
	// Count is how many there are to be, and Placed how many of them have a node already.
	Count, Placed int
	// PerNode says that each eligible node is to have one, whatever Count is. PlacedOn has the nodes that do.
	PerNode  bool
	PlacedOn map[string]bool
	// Unknown says why the pods' requests are not known, or is empty.
	Unknown string
}

// Name is "namespace/name", with the template's path if the object has several.
func (w Workload) Name() string { return w.Pod.Namespace + "/" + w.Pod.Name }

// Unchecked returns a note on the constraints that only the scheduler can judge, or nothing.
func (w Workload) Unchecked() []string {
	spec := &w.Pod.Spec
	a := cmp.Or(spec.Affinity, &corev1.Affinity{})
	if a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }) {
		return []string{"pod affinity and topology spread constraints are not checked, and may allow fewer pods"}
	}
	return nil
}

// Namespace returns the namespace that a flag names, or else the context's.
func Namespace(flag string, config *nodes.Kubeconfig) string {
	if current, _, err := config.Loader().Namespace(); flag == "" && err == nil {
		return current
	}
	return cmp.Or(flag, metav1.NamespaceDefault)
}

// FromFiles returns a workload for each pod template in the manifests, whatever kind of object holds it.
// The runtime of a TrainJob may be among them, or in the cluster. Config is nil if there is no cluster.
func FromFiles(ctx context.Context, config *nodes.Kubeconfig, paths []string, stdin io.Reader, namespace string) ([]Workload, error) {
	found, problems := manifest.Read(paths, stdin)
	var failures []error
	for _, problem := range problems {
		failures = append(failures, problem)
	}
	var values []map[string]any
	for _, object := range found {
		meta := unstructured.Unstructured{Object: object.Value}
		meta.SetNamespace(cmp.Or(meta.GetNamespace(), namespace))
		values = append(values, object.Value)
	}
	runtimes := objects.NewRuntimes(values)
	hasTrainJob := slices.ContainsFunc(values, func(value map[string]any) bool { _, is := objects.RuntimeRef(value); return is })
	var all []Workload
	for _, object := range found {
		if hasTrainJob && isRuntime(object.Value) {
			continue
		}
		workloads, err := fromObject(ctx, &cluster{config: config}, object.Value, runtimes.Of(object.Value))
		if all = append(all, workloads...); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", object.File, err))
		}
	}
	if len(failures)+len(all) == 0 {
		return nil, fmt.Errorf("%s: no pod or pod template with containers; give a Pod, or a workload such as a Job", strings.Join(paths, ", "))
	}
	return all, errors.Join(failures...)
}

func isRuntime(object map[string]any) bool {
	return strings.HasSuffix(objects.KindOf(object).Name, "TrainingRuntime")
}

// fromObject takes the runtime of a TrainJob, or nil to look for it in the cluster.
func fromObject(ctx context.Context, c *cluster, object, runtime map[string]any) ([]Workload, error) {
	meta := unstructured.Unstructured{Object: object}
	name := cmp.Or(meta.GetName(), meta.GetGenerateName(), "unnamed")
	newPod := func() *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: meta.GetNamespace(), Name: name}}
	}
	if ref, isTrainJob := objects.RuntimeRef(object); isTrainJob && runtime == nil {
		stored, err := c.get(ctx, ref.Group, ref.Resource, ref.Namespace, ref.Name)
		if err != nil {
			why := fmt.Sprintf("its pods come from the runtime %s, which was not read: %v; add the runtime's manifest with -f", ref.Name, err)
			return []Workload{{Pod: newPod(), Count: 1, Unknown: why}}, nil
		}
		runtime = objects.RuntimeSpec(stored)
	}
	templates := slices.DeleteFunc(objects.Templates(object, runtime), func(t objects.Template) bool {
		containers, _ := t.Spec["containers"].([]any)
		return len(containers) == 0
	})
	var workloads []Workload
	for _, t := range templates {
		w := Workload{Pod: newPod(), Count: 1, PerNode: objects.KindOf(object).Name == "DaemonSet"}
		if t.Count >= 0 && t.Groups >= 0 {
			w.Count = int(min(maxCount, min(maxCount, t.Count)*t.Groups))
		}
		if err := decodePodSpec(t.Spec, &w.Pod.Spec); err != nil {
			return nil, fmt.Errorf("%s %s: %s: %w", meta.GetKind(), name, strings.TrimPrefix(t.Path+".spec", "."), err)
		}
		if label := t.Path; len(templates) > 1 {
			if strings.HasSuffix(label, "runtimeRef") {
				label = "container " + w.Pod.Spec.Containers[0].Name // The template is in another object.
			}
			w.Pod.Name += " (" + label + ")"
		}
		if t.Partial && !isRuntime(object) {
			w.Unknown = "its operator works out the pods' requests; give one of its pods instead"
		}
		workloads = append(workloads, w)
	}
	return workloads, nil
}
