package cluster

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const nodeText = `
metadata: {name: a, uid: u, resourceVersion: "1", generation: 1, labels: {rack: r1}, annotations: {note: one, kubectl.kubernetes.io/last-applied-configuration: old}}
spec:
  unschedulable: false
  taints: [{key: k, effect: NoExecute, timeAdded: "2026-01-01T00:00:00Z"}]
status:
  allocatable: {cpu: "1", memory: 1Gi}
  nodeInfo: {kubeletVersion: v1.33.4}
  images: [{names: [busybox]}]
  conditions: [{type: Ready, status: "True", reason: Fine, lastHeartbeatTime: "2026-02-02T00:00:00Z"}]
`

func TestSameNode(t *testing.T) {
	parse := func(text string) *corev1.Node {
		node := &corev1.Node{}
		if err := yaml.UnmarshalStrict([]byte(text), node); err != nil {
			t.Fatal(err)
		}
		reduceNode(node)
		return node
	}
	for _, tc := range []struct {
		from, to string
		same     bool
	}{
		{`resourceVersion: "1"`, `resourceVersion: "2", managedFields: [{manager: m}]`, true},
		{"configuration: old", "configuration: new", true},
		{"2026-02-02", "2026-03-03", true},
		{"Fine", "StillFine", true},
		{"busybox", "alpine", true},
		{`cpu: "1"`, "cpu: 1000m", true},
		{"1Gi", `"1073741824"`, true},
		{"1Gi", `"1.073741824e9"`, true},
		{`cpu: "1"`, "cpu: 999m", false},
		{"uid: u", "uid: v", false},
		{"r1", "r2", false},
		{"v1.33.4", "v1.34.3", false},
		{"note: one", "note: two", false},
		{"2026-01-01", "2026-01-02", false},
		{`, timeAdded: "2026-01-01T00:00:00Z"`, "", false},
		{`"True"`, `"False"`, false},
		{"conditions: [", `conditions: [{type: DiskPressure, status: "False"}, `, false},
		{"unschedulable: false", "unschedulable: true", false},
	} {
		if got := sameNode(parse(nodeText), parse(strings.Replace(nodeText, tc.from, tc.to, 1))); got != tc.same {
			t.Errorf("%s to %s: same = %t", tc.from, tc.to, got)
		}
	}
}

func TestOnlyAResizeMakesAContainersStatusMatter(t *testing.T) {
	parse := func(status string) *corev1.Pod {
		pod := &corev1.Pod{}
		text := `{spec: {resources: {}, containers: [{name: app, resources: {requests: {cpu: "2"}}}]}, status: {containerStatuses: [` + status + `]}}`
		if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
			t.Fatal(err)
		}
		reducePod(pod)
		return pod
	}
	if !samePod(parse(""), parse("{name: app, restartCount: 3, allocatedResources: {cpu: 2000m}}")) {
		t.Error("a status that agrees with the spec counts as a change")
	}
	resizing := parse(`{name: app, allocatedResources: {cpu: "1"}}`)
	if statuses := resizing.Status.ContainerStatuses; len(statuses) != 1 || statuses[0].AllocatedResources.Cpu().Value() != 1 || resizing.Spec.Resources == nil {
		t.Errorf("reduced to %v", resizing)
	}
}

func TestReducePodDropsSecrets(t *testing.T) {
	secret := corev1.Container{Name: "app", Command: []string{"s3cr3t"}, Args: []string{"s3cr3t"}, Env: []corev1.EnvVar{{Value: "s3cr3t"}}}
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{secret}, InitContainers: []corev1.Container{secret}}}
	pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon(secret)}}
	pod.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "s3cr3t"}
	if reducePod(pod); strings.Contains(fmt.Sprint(pod), "s3cr3t") || pod.Spec.InitContainers[0].Name != "app" {
		t.Errorf("reduced to %v", pod)
	}
}
