package workload

import (
	"bytes"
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
)

// FromRequests returns a pod with one container, whose requests and limits are entries such as "cpu=8".
// It tolerates the taints that are named after its devices, as the admission plugin ExtendedResourceToleration arranges.
func FromRequests(entries []string) (Workload, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "request"}}
	limits := map[string]any{}
	for _, entry := range entries {
		name, amount, found := strings.Cut(strings.TrimSpace(entry), "=")
		if _, repeated := limits[name]; !found || repeated {
			return Workload{}, fmt.Errorf("--request %s: give each resource once, with its amount, as in cpu=8,memory=32Gi", entry)
		}
		if limits[name] = amount; strings.Contains(name, "/") {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: name, Operator: corev1.TolerationOpExists})
		}
	}
	data, _ := json.Marshal(map[string]any{"limits": limits}) // It has only strings.
	resources, err := decodeResources(data)
	if err != nil {
		return Workload{}, fmt.Errorf("--request: %w", err)
	}
	pod.Spec.Containers = []corev1.Container{{Name: "main", Resources: resources}}
	return Workload{Pod: pod, Count: 1}, nil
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
		if _, err := decodeResources(c.Resources); err != nil {
			return fmt.Errorf("resources of container %s: %w", c.Name, err)
		}
	}
	return json.Unmarshal(data, spec)
}

func decodeResources(data json.RawMessage) (corev1.ResourceRequirements, error) {
	var resources corev1.ResourceRequirements
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&resources); {
	case errors.Is(err, resource.ErrFormatWrong), errors.Is(err, resource.ErrSuffix), errors.Is(err, resource.ErrNumeric):
		return resources, fmt.Errorf("%s has an amount that is no quantity; write them as 2, 500m or 8Gi", data)
	case err != nil && !errors.Is(err, io.EOF):
		return resources, fmt.Errorf("%w; use requests and limits", err)
	}
	for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			amount := list[name]
			limit, limited := resources.Limits[name]
			switch known := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}; {
			case !slices.Contains(known, name) && !strings.Contains(string(name), "/") && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
				return resources, fmt.Errorf("there is no resource %q; use cpu, memory, hugepages-<size> or a device's full name", name)
			case amount.Sign() < 0:
				return resources, fmt.Errorf("%s is %s; it must not be negative", name, &amount)
			case limited && amount.Cmp(limit) > 0:
				return resources, fmt.Errorf("the request for %s is %s; it must not exceed the limit, %s", name, &amount, &limit)
			}
		}
	}
	return resources, nil
}
