package main

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/test/ledgertest"
)

// The objects have the size and the parts of those in a real cluster, as decoding them is most of the guard's start.

func managedFields(manager string, count int) metav1.ManagedFieldsEntry {
	fields := make([]string, count)
	for i := range fields {
		fields[i] = fmt.Sprintf(`"f:someFieldName%d":{}`, i)
	}
	return metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: new(metav1.Now()),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1("{" + strings.Join(fields, ",") + "}"),
	}
}

// podTemplate returns a running pod of a Deployment, with a container as [ledgertest.Pod] takes it.
func podTemplate(container string) *corev1.Pod {
	pod, now := ledgertest.Pod("/", container), metav1.Now()
	pod.CreationTimestamp, pod.ManagedFields = now, []metav1.ManagedFieldsEntry{managedFields("kube-controller-manager", 60), managedFields("kubelet", 40)}
	pod.Labels = map[string]string{"app.kubernetes.io/name": "serving", "app.kubernetes.io/instance": "serving-blue", "pod-template-hash": "6d4b75cb6d", "team": "vision"}
	pod.Annotations = map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": "9090", "checksum/config": strings.Repeat("c", 64)}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "serving-6d4b75cb6d", UID: "0e0a4f0c-6f3b-4c53-9d4e-1b1f0c7a9d11", Controller: new(true)}}
	c := &pod.Spec.Containers[0]
	c.Image, c.Args, c.Resources.Requests = "registry.example.com/vision/serving:2.14.1", []string{"--port=8080", "--config=/etc/serving/config.yaml"}, c.Resources.Limits
	for i := range 10 {
		c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("SERVING_SETTING_", i), Value: "a-value-of-ordinary-length"})
	}
	for _, name := range []string{"config", "cache", "kube-api-access"} {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/var/run/" + name})
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{ConfigMap: source}})
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))})
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &now, PodIP: "10.0.0.1", HostIP: "192.0.2.1", ContainerStatuses: []corev1.ContainerStatus{{
		Name: c.Name, Image: c.Image, ImageID: c.Image + "@sha256:" + strings.Repeat("a", 64), ContainerID: "containerd://" + strings.Repeat("b", 64),
		Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}, AllocatedResources: c.Resources.Requests, Resources: &c.Resources,
	}}}
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	return pod
}

// podFrom returns the pod with that number, which waits if node is empty. It shares the template's maps and slices.
func podFrom(template *corev1.Pod, number int, node string) *corev1.Pod {
	pod := *template
	pod.Namespace, pod.Name = fmt.Sprint("team-", number%namespaceCount), fmt.Sprint("serving-6d4b75cb6d-", number)
	pod.UID = types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012d", number))
	if pod.Spec.NodeName = node; node == "" {
		pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	}
	return &pod
}

func nodeObject(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID(name), Labels: map[string]string{corev1.LabelHostname: name}, ManagedFields: []metav1.ManagedFieldsEntry{managedFields("kubelet", 120)},
	}}
	node.Status.Allocatable = ledgertest.Resources("cpu=126", "memory=128Gi", "pods=110", "ephemeral-storage=500Gi", ledgertest.GPU+"=8")
	node.Status.Capacity = node.Status.Allocatable
	for i := range 30 {
		node.Labels[fmt.Sprint("feature.node.kubernetes.io/feature-", i)] = "true"
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("registry.example.com/image-%d@sha256:%064d", i, i)}})
	}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: kind, Status: corev1.ConditionFalse, Message: "kubelet is posting its status"})
	}
	return node
}
