package guard

import (
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/nrt"
)

// maxKeptPod is the most bytes that are kept of a pod that waits for a node. A larger one is fetched at its binding.
const maxKeptPod = 8 << 10

// pod is what is kept of each unfinished pod. A large cluster has 150,000, so it is small.
type pod struct {
	uid        types.UID
	kubeletUID string
	// node is empty until the pod is bound.
	node     string
	requests []request
	// shape is an encoded Pod with only what decides its fit, shared by all pods that have the same.
	// It is the zero value for a pod that needs alignment on no node.
	shape                unique.Handle[string]
	started, terminating bool
	unbound              *unboundPod

	// The rest belongs to the cluster, under its lock.

	inRoom, wasInRoom bool
	// missingSince is when the room last had a reason not to list the pod.
	missingSince time.Time
}

// unboundPod is what is needed of a pod only until it has a node.
type unboundPod struct {
	// encoded is the pod after [trim]. It is nil past maxKeptPod.
	encoded         []byte
	resourceVersion string
	nominated       string
	nominatedByUs   bool
	// unschedulable says that the scheduler itself finds no node.
	unschedulable bool
}

// request is how much of a resource a pod counts for against its node's totals, in thousandths.
type request struct {
	resource unique.Handle[corev1.ResourceName]
	milli    int64
}

// reducePod trims object if it has no node yet.
func reducePod(object *corev1.Pod) *pod {
	p := &pod{
		uid: object.UID, kubeletUID: nrt.KubeletUID(object), node: object.Spec.NodeName, requests: requestsOf(object),
		started: object.Status.StartTime != nil, terminating: object.DeletionTimestamp != nil,
	}
	if nrt.MayNeedAlignment(object) {
		p.shape = unique.Make(string(encode(shapeOf(object))))
	}
	if p.node != "" {
		return p
	}
	p.unbound = &unboundPod{
		resourceVersion: object.ResourceVersion, nominated: object.Status.NominatedNodeName,
		nominatedByUs: slices.ContainsFunc(object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == fieldManager && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:nominatedNodeName"`)
		}),
		unschedulable: notScheduled(object).Reason == corev1.PodReasonUnschedulable,
	}
	if trim(object); object.Size() <= maxKeptPod {
		p.unbound.encoded = encode(object)
	}
	return p
}

func (p *pod) mayNeedAlignment() bool { return p.shape != unique.Handle[string]{} }

// shapeObject must be called only if the pod may need alignment.
func (p *pod) shapeObject() *corev1.Pod { return decode([]byte(p.shape.Value())) }

// notScheduled returns the condition in which the scheduler says why a pod has no node, or the zero value.
func notScheduled(object *corev1.Pod) corev1.PodCondition {
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func priorityOf(object *corev1.Pod) int32 {
	if object.Spec.Priority == nil {
		return 0
	}
	return *object.Spec.Priority
}

// requestsOf counts as the scheduler does, and sorts by name.
func requestsOf(object *corev1.Pod) []request {
	amounts := resource.PodRequests(object, resource.PodResourcesOptions{UseStatusResources: true})
	requests := append(make([]request, 0, len(amounts)+1), request{unique.Make(corev1.ResourcePods), 1000})
	for name, amount := range amounts {
		if !amount.IsZero() {
			requests = append(requests, request{unique.Make(name), amount.MilliValue()})
		}
	}
	slices.SortFunc(requests, func(a, b request) int { return strings.Compare(string(a.resource.Value()), string(b.resource.Value())) })
	return requests
}

func shapeOf(object *corev1.Pod) *corev1.Pod {
	resourcesOf := func(containers []corev1.Container) []corev1.Container {
		bare := make([]corev1.Container, len(containers))
		for i, c := range containers {
			bare[i] = corev1.Container{Resources: c.Resources, RestartPolicy: c.RestartPolicy}
		}
		return bare
	}
	return &corev1.Pod{
		Spec:   corev1.PodSpec{InitContainers: resourcesOf(object.Spec.InitContainers), Containers: resourcesOf(object.Spec.Containers), Resources: object.Spec.Resources},
		Status: corev1.PodStatus{QOSClass: object.Status.QOSClass},
	}
}

// trim drops what neither the fit, the rules nor steering read. That includes the environment, which may hold secrets.
func trim(object *corev1.Pod) {
	object.ManagedFields, object.Annotations = nil, kube.WithoutLastApplied(object.Annotations)
	object.Spec.Volumes, object.Spec.TopologySpreadConstraints = nil, nil
	if affinity := object.Spec.Affinity; affinity != nil {
		object.Spec.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	for _, containers := range [][]corev1.Container{object.Spec.InitContainers, object.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
		}
	}
	for i := range object.Status.Conditions {
		object.Status.Conditions[i].Message = ""
	}
}

func encode(object *corev1.Pod) []byte {
	data, _ := object.Marshal() // A Pod has no field that can fail to encode.
	return data
}

func decode(data []byte) *corev1.Pod {
	object := &corev1.Pod{}
	_ = object.Unmarshal(data) // The data is from encode.
	return object
}
