package ruleinput

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/policies/input"
)

func TestTypeAndEntitledCPUs(t *testing.T) {
	pod := &corev1.Pod{}
	err := yaml.UnmarshalStrict([]byte(`
spec:
  initContainers:
  - {name: load, resources: {requests: {cpu: "4"}}}
  - {name: proxy, restartPolicy: Always, resources: {requests: {cpu: 1500m}}}
  containers:
  - {name: app, resources: {requests: {cpu: 2000m}}}
  - {name: resized, resources: {requests: {cpu: "1"}}}
  ephemeralContainers: [{name: debug}]
status:
  qosClass: Guaranteed
  containerStatuses: [{name: resized, allocatedResources: {cpu: 500m}}]`), pod)
	if err != nil {
		t.Fatal(err)
	}
	burstable, podLevel := pod.DeepCopy(), pod.DeepCopy()
	burstable.Status.QOSClass, podLevel.Spec.Resources = corev1.PodQOSBurstable, &corev1.ResourceRequirements{}
	for name, want := range map[string]struct {
		kind input.ContainerType
		cpus int
	}{"load": {"init", 4}, "proxy": {"sidecar", 0}, "app": {"app", 2}, "resized": {"app", 0}, "debug": {"ephemeral", 0}, "missing": {"", 0}} {
		if _, kind := Spec(pod, name); kind != want.kind || EntitledCPUs(pod, name) != want.cpus {
			t.Errorf("%s has the type %q and %d CPUs, want %+v", name, kind, EntitledCPUs(pod, name), want)
		}
		if EntitledCPUs(burstable, name)+EntitledCPUs(podLevel, name) != 0 {
			t.Errorf("%s has CPUs in a Burstable pod, or beside pod-level resources", name)
		}
	}
}
