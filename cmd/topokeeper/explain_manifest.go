package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/topokeeper/topokeeper/policies/manifest"
)

// manifestPods returns a pod for each pod spec in the manifests, whatever kind of object holds it.
func manifestPods(paths []string, stdin io.Reader, namespace string) ([]*corev1.Pod, error) {
	objects, problems := manifest.Read(paths, stdin)
	var failures error
	for _, problem := range problems {
		failures = errors.Join(failures, problem)
	}
	var pods []*corev1.Pod
	for _, object := range objects {
		meta := unstructured.Unstructured{Object: object.Value}
		specs := map[string]map[string]any{}
		findPodSpecs(object.Value, "", specs)
		for _, path := range slices.Sorted(maps.Keys(specs)) {
			name := cmp.Or(meta.GetName(), meta.GetGenerateName(), "unnamed")
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(meta.GetNamespace(), namespace), Name: name}}
			if len(specs) > 1 {
				pod.Name += " (" + strings.TrimSuffix(path[1:], ".spec") + ")"
			}
			if err := decodePodSpec(specs[path], &pod.Spec); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %s %s: %s: %w", object.File, meta.GetKind(), name, strings.TrimPrefix(path, "."), err))
			}
			pods = append(pods, pod)
		}
	}
	if failures == nil && len(pods) == 0 {
		failures = fmt.Errorf("%s: no pod or pod template with containers; give a Pod, or a workload such as a Job", strings.Join(paths, ", "))
	}
	return pods, failures
}

func findPodSpecs(value any, path string, specs map[string]map[string]any) {
	switch value := value.(type) {
	case map[string]any:
		if containers, _ := value["containers"].([]any); len(containers) > 0 && path != "" {
			specs[path] = value
			return
		}
		for key, child := range value {
			findPodSpecs(child, path+"."+key, specs)
		}
	case []any:
		for i, child := range value {
			findPodSpecs(child, fmt.Sprintf("%s[%d]", path, i), specs)
		}
	}
}

// decodePodSpec is strict about resources alone, where a slip would silently change the answer.
func decodePodSpec(value map[string]any, spec *corev1.PodSpec) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	type written struct {
		Name      string
		Resources json.RawMessage
	}
	var raw struct{ InitContainers, Containers []written }
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	for _, c := range append(raw.InitContainers, raw.Containers...) {
		if err := checkResources(c.Resources); err != nil {
			return fmt.Errorf("resources of container %s: %w", c.Name, err)
		}
	}
	return json.Unmarshal(data, spec)
}

func checkResources(data json.RawMessage) error {
	var resources corev1.ResourceRequirements
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&resources); {
	case errors.Is(err, resource.ErrFormatWrong), errors.Is(err, resource.ErrSuffix), errors.Is(err, resource.ErrNumeric):
		return fmt.Errorf("%s has an amount that is no quantity; write them as 2, 500m or 8Gi", data)
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("%w; use requests and limits", err)
	}
	for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			amount := list[name]
			limit, limited := resources.Limits[name]
			switch known := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}; {
			case !slices.Contains(known, name) && !strings.Contains(string(name), "/") && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
				return fmt.Errorf("there is no resource %q; use cpu, memory, hugepages-<size> or a device's full name", name)
			case amount.Sign() < 0:
				return fmt.Errorf("%s is %s; it must not be negative", name, &amount)
			case limited && amount.Cmp(limit) > 0:
				return fmt.Errorf("the request for %s is %s; it must not exceed the limit, %s", name, &amount, &limit)
			}
		}
	}
	return nil
}
