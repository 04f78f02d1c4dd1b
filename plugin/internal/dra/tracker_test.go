package dra

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"
)

func zoneName(id int) (string, bool) { return fmt.Sprint("node-", id), true }

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.Unmarshal([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

// cluster serves one version of the DRA API, or none.
func cluster(t *testing.T, version string, objects ...string) *fake.FakeDynamicClient {
	lists := map[schema.GroupVersionResource]string{}
	for _, v := range []string{"v1", "v1beta2", "v1beta1", "v1alpha3"} {
		lists[schema.GroupVersionResource{Group: group, Version: v, Resource: "resourceslices"}] = "ResourceSliceList"
		lists[schema.GroupVersionResource{Group: group, Version: v, Resource: "devicetaintrules"}] = "DeviceTaintRuleList"
	}
	var stored []runtime.Object
	for _, text := range objects {
		stored = append(stored, decode[unstructured.Unstructured](t, "apiVersion: "+group+"/"+version+"\n"+text))
	}
	client := fake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists, stored...)
	client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return action.GetResource().Version != version, nil, apierrors.NewNotFound(action.GetResource().GroupResource(), "")
	})
	return client
}

const slice = `kind: ResourceSlice
metadata: {name: n1}
spec: {driver: gpu, pool: {name: n1}, devices: [{name: a, attributes: {numaNode: {int: 0}}}, {name: b, attributes: {numaNode: {int: 1}}}, {name: c}, {name: free}]}`

func claim(name, podUID, results string) string {
	return fmt.Sprintf(`kind: ResourceClaim
metadata: {name: %s, namespace: ml, ownerReferences: [{uid: u1, controller: true}]}
status: {reservedFor: [{uid: %s}], allocation: {devices: {results: [%s]}}}`, name, podUID, results)
}

const testPod = `metadata: {name: p, namespace: ml, uid: u1}
spec:
  resourceClaims: [{name: gpus, resourceClaimTemplateName: t}]
  initContainers: [{name: one-request, resources: {claims: [{name: gpus, request: second}]}}]
  containers: [{name: all, resources: {claims: [{name: gpus}, {name: gpus, request: first}]}}, {name: extended}, {name: none}]
status:
  resourceClaimStatuses: [{name: gpus, resourceClaimName: p-gpus}]
  extendedResourceClaimStatus: {resourceClaimName: p-ext, requestMappings: [{containerName: extended, requestName: r}]}`

const twoDevices = `{request: first, driver: gpu, pool: n1, device: a}, {request: second/big, driver: gpu, pool: n1, device: b}`

func describe(tracker *Tracker, pod *corev1.Pod, container string) string {
	devices, known := tracker.Devices(pod, container, zoneName)
	if !known {
		return "unknown"
	}
	var words []string
	for _, d := range devices {
		words = append(words, fmt.Sprint(d.ID, "@", d.Zone, strings.Repeat("!", len(d.Taints))))
	}
	return strings.Join(words, " ")
}

func TestJoinsClaimsSlicesAndRules(t *testing.T) {
	for _, version := range []string{"v1", "v1beta2"} {
		synctest.Test(t, func(t *testing.T) {
			client := cluster(t, version, slice, claim("p-gpus", "u1", twoDevices), claim("p-ext", "u1", `{request: r, driver: gpu, pool: n1, device: c}`))
			var changes atomic.Int32
			tracker := start(t.Context(), client, "n1", Options{OnChange: func() { changes.Add(1) }})
			pod := decode[corev1.Pod](t, testPod)
			if got := describe(tracker, pod, "all"); got != "unknown" {
				t.Errorf("before the claims are read: %q", got)
			}
			tracker.Observe([]*corev1.Pod{pod})
			time.Sleep(time.Second)
			for container, want := range map[string]string{"all": "a@node-0 b@node-1", "one-request": "b@node-1", "extended": "c@", "none": ""} {
				if got := describe(tracker, pod, container); got != want {
					t.Errorf("%s: container %s has %q, want %q", version, container, got, want)
				}
			}

			before := changes.Load()
			rule := decode[unstructured.Unstructured](t, `{kind: DeviceTaintRule, apiVersion: `+group+`/`+version+`, metadata: {name: r}, spec: {deviceSelector: {device: b}, taint: {key: k}}}`)
			rules := client.Resource(schema.GroupVersionResource{Group: group, Version: version, Resource: "devicetaintrules"})
			if _, err := rules.Create(t.Context(), rule, metav1.CreateOptions{}); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
			if got := describe(tracker, pod, "all"); got != "a@node-0 b@node-1!" || changes.Load() == before {
				t.Errorf("after a taint rule: %q, and %d changes", got, changes.Load()-before)
			}

			client.ClearActions()
			tracker.Observe([]*corev1.Pod{pod.DeepCopy()})
			time.Sleep(time.Hour)
			for _, action := range client.Actions() {
				if action.GetVerb() != "watch" {
					t.Errorf("while idle: %v", action)
				}
			}

			claims := func() (names []string) {
				for _, d := range tracker.All(zoneName) {
					names = append(names, d.Claim)
				}
				return names
			}
			if diff := cmp.Diff([]string{"ml/p-gpus", "ml/p-gpus", "ml/p-ext", ""}, claims()); diff != "" {
				t.Errorf("claims in use (-want +got):\n%s", diff)
			}
			tracker.Observe(nil)
			if diff := cmp.Diff([]string{"", "", "", ""}, claims()); diff != "" {
				t.Errorf("claims after the pod (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAnotherPodsAllocationIsNotUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := cluster(t, "v1", slice, claim("p-gpus", "earlier", twoDevices))
		tracker := start(t.Context(), client, "n1", Options{})
		pod := decode[corev1.Pod](t, testPod)
		tracker.Observe([]*corev1.Pod{pod})
		time.Sleep(time.Hour)
		client.ClearActions()
		time.Sleep(time.Hour)
		if got := describe(tracker, pod, "all"); got != "unknown" || len(client.Actions()) > 0 {
			t.Errorf("got %q, and still asks: %v", got, client.Actions())
		}

		reserved := decode[unstructured.Unstructured](t, "apiVersion: resource.k8s.io/v1\n"+claim("p-gpus", "u1", twoDevices))
		if err := client.Tracker().Update(schema.GroupVersionResource{Group: group, Version: "v1", Resource: "resourceclaims"}, reserved, "ml"); err != nil {
			t.Fatal(err)
		}
		pod = pod.DeepCopy()
		pod.Status.Phase = corev1.PodRunning
		tracker.Observe([]*corev1.Pod{pod})
		synctest.Wait()
		if got := describe(tracker, pod, "all"); got != "a@node-0 b@node-1" {
			t.Errorf("once the pod runs: %q", got)
		}
	})
}

func TestClusterWithoutDRA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := cluster(t, "none")
		var log strings.Builder
		tracker := start(t.Context(), client, "n1", Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		synctest.Wait()
		client.ClearActions()
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "plain"}}}}
		tracker.Observe([]*corev1.Pod{pod})
		time.Sleep(24 * time.Hour)
		if got := describe(tracker, pod, "plain"); got != "" || len(client.Actions()) > 0 || log.Len() > 0 {
			t.Errorf("got devices %q, requests %v and log %q", got, client.Actions(), log.String())
		}
	})
}
