//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestIgnoredTopologyRequest(t *testing.T) {
	pod := newPod("ignored-request", shared("main"))
	pod.Annotations = map[string]string{"kueue.x-k8s.io/podset-slice-required-topology-constraints": `[{"topology": "example.com/rack", "size": 2}]`}
	pod = startPod(t, pod)
	awaitEvent(t, pod, "tas-request-ignored")
	awaitEvent(t, pod, "tas-node-missing-level")
}

// startDRADriver runs test/dradriver on the node until the test ends.
func startDRADriver(t *testing.T) {
	t.Helper()
	copyToNode(t, buildProgram(t, "./test/dradriver"), "/bin/dradriver")
	pid := onNode(t, "setsid dradriver --kubeconfig /etc/kubeconfig --node "+nodeName+" >/share/dradriver.log 2>&1 & echo $!")
	t.Cleanup(func() {
		onNode(t, "kill "+strings.TrimSpace(pid))
		_, err := run("", "kubectl", "delete", "resourceslices", "--field-selector", "spec.driver=dra.example.com")
		must(t, err)
	})
}

// podWithDevice has pinned CPUs and a claim from a template. It is left to the scheduler, which allocates the device.
func podWithDevice(name, template string, cpus int) *corev1.Pod {
	container := pinned("main", cpus, "64Mi")
	container.Resources.Claims = []corev1.ResourceClaim{{Name: "device"}}
	pod := newPod(name, container)
	pod.Spec.NodeName = ""
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimTemplateName: &template}}
	return pod
}

func TestDRADeviceAwayFromCPUs(t *testing.T) {
	startDRADriver(t)
	apply(t, `{"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "any"}, "spec": {}}`)
	for zone := range 2 {
		apply(t, fmt.Sprintf(`
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: zone-%d, namespace: %s}
spec:
  spec:
    devices:
      requests:
      - name: device
        exactly:
          deviceClassName: any
          selectors: [{cel: {expression: 'device.attributes["resource.kubernetes.io"].numaNode == %[1]d'}}]`, zone, podNamespace))
	}

	// Only node-1 has four CPUs to give.
	away := startPod(t, podWithDevice("device-away", "zone-0", 4))
	awaitEvent(t, away, "device dra.example.com/"+nodeName+"/zone-0 is in node-0 but the container's CPUs are in node-1")
	deletePod(t, away)

	near := startPod(t, podWithDevice("device-near", "zone-1", 4))
	apply(t, `
apiVersion: resource.k8s.io/v1alpha3
kind: DeviceTaintRule
metadata: {name: drain}
spec: {deviceSelector: {device: zone-1}, taint: {key: drain, effect: NoSchedule}}`)
	// This warning shows that the rules have seen the device.
	awaitEvent(t, near, "dra-device-tainted")
	events, err := podEvents(near)
	must(t, err)
	if strings.Contains(events, "dra-numa-alignment") {
		t.Errorf("a device beside its CPUs was warned of:\n%s", events)
	}
}
