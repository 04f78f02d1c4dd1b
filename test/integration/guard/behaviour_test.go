//go:build integration

package guard

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/replica"
	"github.com/topokeeper/topokeeper/test/sim"
)

// tooWide is within the totals of a node that [workspace.fragment] has prepared, and fits neither of its zones.
const tooWide = "main cpu=8 memory=1Gi"

// fragment leaves 5 and 6 CPUs free on a node.
func (w workspace) fragment(node string) { w.fill(node, 10, 10) }

const keepOffSingle0 = `# METADATA
# custom:
#   at: {bind: deny}
package topokeeper.rules.keep_off

deny contains sprintf("%s would get %d CPUs in %v of %s", [input.pod.name, c.exclusiveCPUs, c.zones, input.node.name]) if {
	input.node.labels["kubernetes.io/hostname"] == "single-0"
	input.pod.labels.picky
	some c in input.placement.containers
}
`

func picky(pod *corev1.Pod) *corev1.Pod {
	pod.Labels = map[string]string{"picky": "true"}
	return pod
}

func awaitDecisions(t *testing.T, r *replica.Replica, action string, texts ...string) {
	t.Helper()
	eventually(t, "decisions shows the refusals", func() error {
		out, err := process.Command(cluster.Binary, "", "decisions", "--state-dir="+r.Dir, "--action="+action, "-o", "json").CombinedOutput()
		return errors.Join(err, expect(!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(string(out), text) }), "want %q in\n%s", texts, out))
	})
}

func (w workspace) apply(group, resource, manifest string, subresources ...string) {
	w.t.Helper()
	var object unstructured.Unstructured
	must(w.t, yaml.Unmarshal([]byte(manifest), &object))
	client := cluster.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}).Namespace(object.GetNamespace())
	_, err := client.Apply(w.ctx, object.GetName(), &object, metav1.ApplyOptions{FieldManager: "test"}, subresources...)
	must(w.t, err)
}

func TestARefusedPodIsSteeredToWhereItFits(t *testing.T) {
	w := newWorkspace(t, nil)
	w.fragment("single-0")
	w.fill("single-1", 15, 8) // It scores worse, and has 8 CPUs free in one zone.
	guard := startGuard(t, "")
	w.create(only(w.pod("saved", tooWide), "single-0", "single-1"))
	w.awaitRunning("saved", "single-1")
	awaitDecisions(t, guard, "deny", "guard-fit", "node single-0 would reject the pod with TopologyAffinityError")
}

func TestAPodThatFitsNowhereWaitsAndTheHigherPriorityGoesFirst(t *testing.T) {
	other, w := newWorkspace(t, nil), newWorkspace(t, nil)
	other.fragment("single-0")
	guard := startGuard(t, "")
	w.apply("scheduling.k8s.io", "priorityclasses", `{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10, preemptionPolicy: Never}`)
	w.create(only(w.pod("low", "main cpu=10 memory=1Gi"), "single-0"))
	w.awaitRefusal("low", "No zone fits container main. node-0 has 5 of the 10 cpu wanted. node-1 has 6 of the 10 cpu wanted. To fit, change cpu of container main from 10 to 6.")
	high := only(w.pod("high", "main cpu=10 memory=1Gi"), "single-0")
	high.Spec.PriorityClassName = "high"
	eventually(t, "the priority class is known", func() error {
		_, err := cluster.Core.Pods(w.namespace).Create(w.ctx, high, metav1.CreateOptions{})
		return err
	})
	awaitMetric(t, guard, `waiting_pods{shape="cpu=10,memory=1Gi"}`, 2)
	if age := guard.Sum(w.ctx, `waiting_oldest_seconds{shape="cpu=10,memory=1Gi"}`); age <= 0 {
		t.Errorf("the oldest has waited for %v s", age)
	}

	other.delete("single-0-0")
	w.awaitRunning("high", "single-0")
	w.awaitRefusal("low", "No zone fits")
	other.delete("single-0-1")
	w.awaitRunning("low", "single-0")
	awaitMetric(t, guard, "waiting_pods", 0)
}

// With 4 and 2 CPUs free, pods of 4 and 2 both fit in that order, and not in the other.
func TestANodeTakesOneOutstandingPodAtATime(t *testing.T) {
	w := newWorkspace(t, nil)
	w.fill("single-0", 11, 14)
	guard := startGuard(t, "")
	var pods []*corev1.Pod
	for _, cpus := range []int{4, 2} {
		pod := w.pod(fmt.Sprint("of-", cpus), fmt.Sprintf("main cpu=%d memory=1Gi", cpus))
		pod.Spec.SchedulerName = "this-test"
		pods = append(pods, w.create(pod))
	}
	// The older route, "bindings", is guarded too.
	bind := func(pod *corev1.Pod, dryRun ...string) error {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID}, Target: corev1.ObjectReference{Name: "single-0"}}
		return cluster.Core.RESTClient().Post().Namespace(w.namespace).Resource("bindings").
			SpecificallyVersionedParams(&metav1.CreateOptions{DryRun: dryRun}, metav1.ParameterCodec, metav1.SchemeGroupVersion).Body(binding).Do(w.ctx).Error()
	}
	must(t, bind(pods[1], metav1.DryRunAll))
	// Consent with no binding after it, as when a later webhook refuses. It would wait in vain if the dry run had reserved the node.
	if refusal, err := guard.Bind(w.ctx, pods[0], "single-0"); refusal != "" || err != nil {
		t.Fatalf("after a dry run: %q, %v", refusal, err)
	}
	if err := bind(pods[1]); err == nil || !strings.Contains(err.Error(), "[guard-busy] node single-0 is busy") {
		t.Fatalf("while the node is reserved: %v, want a refusal before the API server's timeout", err)
	}
	eventually(t, "the reservation ends", func() error { return bind(pods[1]) })
	eventually(t, "the larger pod no longer fits", func() error {
		err := bind(pods[0])
		if err == nil {
			t.Fatal("it was bound")
		}
		return expect(strings.Contains(err.Error(), "[guard-fit]"), "%v", err)
	})
}

func TestADenialKeepsAPodOffTheNode(t *testing.T) {
	w := newWorkspace(t, nil)
	w.fill("single-1", 4) // It scores worse.
	leader, _ := startPair(t, keepOffSingle0)
	w.create(picky(only(w.pod("moved", "main cpu=2 memory=1Gi"), "single-0", "single-1")))
	w.awaitRunning("moved", "single-1")
	awaitDecisions(t, leader, "deny", "keep-off", `moved would get 2 CPUs in [\"node-0\"] of single-0`)
	if refused := leader.Sum(w.ctx, `refusals_total{cause="rule",mode="enforce"}`); refused == 0 {
		t.Error("the refusal is not counted as a rule's")
	}
}

func TestOptingOutSkipsTheFitAndNotTheRules(t *testing.T) {
	labelled, w := newWorkspace(t, map[string]string{"numa": "unchecked"}), newWorkspace(t, nil)
	w.fragment("single-0")
	startGuard(t, keepOffSingle0, "--skip-fit-namespace-selector=numa=unchecked")
	annotated := only(w.pod("annotated", tooWide), "single-0")
	annotated.Annotations = map[string]string{"topokeeper.io/skip-fit-check": "true"}
	w.awaitRejected(w.create(annotated).Name)
	labelled.awaitRejected(labelled.create(only(labelled.pod("selected", tooWide), "single-0")).Name)
	labelled.create(picky(only(labelled.pod("denied", "main cpu=2 memory=1Gi"), "single-0")))
	labelled.awaitRefusal("denied", "[keep-off]")

	for _, namespace := range []string{"kube-system", "topokeeper"} {
		system := workspace{t, w.ctx, namespace}
		system.awaitRejected(system.create(only(system.pod("unguarded", tooWide), "single-0")).Name)
		system.delete("unguarded")
	}
}

func TestADryRunRecordsAndChangesNothing(t *testing.T) {
	w := newWorkspace(t, nil)
	w.fragment("single-0")
	guard := startGuard(t, keepOffSingle0, "--mode=dryrun")
	w.awaitRejected(w.create(only(w.pod("doomed", tooWide), "single-0")).Name)
	w.awaitRunning(w.create(picky(only(w.pod("denied", "main cpu=2 memory=1Gi"), "single-0"))).Name, "single-0")
	awaitDecisions(t, guard, "dryrun", "guard-fit", "keep-off")
	awaitMetric(t, guard, `refusals_total{cause="fit",mode="dryrun"}`, 1)
	awaitMetric(t, guard, `refusals_total{cause="rule",mode="dryrun"}`, 1)
	awaitMetric(t, guard, "nominations_total", 0)
}

func TestAPinnedPodGetsAnEventAndAMetric(t *testing.T) {
	w := newWorkspace(t, nil)
	w.fragment("single-0")
	guard := startGuard(t, "")
	byKueue := w.pod("by-kueue", tooWide)
	byKueue.Annotations = map[string]string{"kueue.x-k8s.io/workload": "job-1"}
	byKueue.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "single-0"}
	w.create(byKueue)

	w.apply("resource.k8s.io", "deviceclasses", `{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: nic}, spec: {}}`)
	w.apply("resource.k8s.io", "resourceslices", `{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: nics},
		spec: {driver: nic.example.com, nodeName: single-0, pool: {name: single-0, generation: 1, resourceSliceCount: 1}, devices: [{name: nic-0}]}}`)
	w.apply("resource.k8s.io", "resourceclaims", `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: nic, namespace: `+w.namespace+`},
		spec: {devices: {requests: [{name: nic, exactly: {deviceClassName: nic}}]}}}`)
	byClaim := w.pod("by-claim", tooWide)
	byClaim.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "nic", ResourceClaimName: new("nic")}}
	w.create(byClaim)

	for by, text := range map[string]string{"kueue": "Kueue has assigned it to that host", "claim": "its ResourceClaim nic is allocated there"} {
		awaitMetric(t, guard, fmt.Sprintf("pinned_pods{by=%q}", by), 1)
		eventually(t, "the pod has an Event", func() error {
			events, err := cluster.Core.Events(w.namespace).List(w.ctx, metav1.ListOptions{FieldSelector: "type=Warning,reason=PinnedToRefusedNode,involvedObject.name=by-" + by})
			return errors.Join(err, expect(err == nil && len(events.Items) > 0 && strings.Contains(events.Items[0].Message, text), "the Events are %v", events))
		})
	}
	awaitMetric(t, guard, "nominations_total", 0) // Other nodes have room, and neither pod can use them.
}

func TestANewNodeKeepsItsTaintUntilItHasARoom(t *testing.T) {
	w := newWorkspace(t, nil)
	guard := startGuard(t, "", "--startup-taint=example.com/starting")
	kept := corev1.Taint{Key: "example.com/pool", Effect: corev1.TaintEffectNoSchedule}
	node, err := cluster.AddNode("new", shape, func(*sim.State) {}, kept, corev1.Taint{Key: "example.com/starting", Effect: corev1.TaintEffectNoSchedule})
	must(t, err)
	t.Cleanup(func() {
		node.KillAgent()
		node.Close()
		cluster.Nodes = cluster.Nodes[:len(cluster.Nodes)-1]
		must(t, cluster.Core.Nodes().Delete(w.ctx, "new", metav1.DeleteOptions{}))
	})
	awaitMetric(t, guard, `nodes{room="no_room"}`, 1)
	pod := only(w.pod("early", "main cpu=20 memory=1Gi"), "new")
	pod.Spec.Tolerations = []corev1.Toleration{{Key: kept.Key, Operator: corev1.TolerationOpExists}}
	w.create(pod)
	w.awaitRefusal("early", "untolerated taint")

	must(t, node.StartAgent())
	w.awaitRefusal("early", "[guard-fit] node new would reject the pod")
	object, err := cluster.Core.Nodes().Get(w.ctx, "new", metav1.GetOptions{})
	if err != nil || !slices.Equal(object.Spec.Taints, []corev1.Taint{kept}) {
		t.Errorf("the taints are %v (%v), want only the pool's", object.Spec.Taints, err)
	}
}

func TestTheStandbyTakesOverAndWaitsOutReservations(t *testing.T) {
	w := newWorkspace(t, nil)
	leader, standby := startPair(t, "")
	unscheduled := func(name, container string) *corev1.Pod {
		pod := w.pod(name, container)
		pod.Spec.SchedulerName = "this-test"
		return w.create(pod)
	}
	pinned, shared := unscheduled("pinned", "main cpu=2 memory=1Gi"), unscheduled("shared", "main memory=1Gi")
	refusalOf := func(pod *corev1.Pod) string {
		refusal, err := standby.Bind(w.ctx, pod, "single-0")
		must(t, err)
		return refusal
	}
	_ = leader.End(syscall.SIGKILL)
	if refusal := refusalOf(pinned); refusal != "" || standby.Sum(w.ctx, `unknown_total{reason="no_leader"}`) != 1 {
		t.Errorf("without a leader: %q, want consent that is counted", refusal)
	}
	awaitMetric(t, standby, "leader", 1)
	if refusal := refusalOf(pinned); !strings.Contains(refusal, "the guard has just taken over") {
		t.Errorf("just after the takeover: %q, want a busy node", refusal)
	}
	if refusal := refusalOf(shared); refusal != "" {
		t.Errorf("a pod that needs no alignment is held: %q", refusal)
	}
	eventually(t, "the predecessor's reservations have ended", func() error {
		refusal := refusalOf(pinned)
		return expect(refusal == "", "%s", refusal)
	})

	// A replica that is asked to stop gives the Lease up.
	must(t, standby.End(syscall.SIGTERM))
	lease, err := cluster.Dynamic.Resource(schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}).
		Namespace("topokeeper").Get(w.ctx, strings.ToLower(t.Name()), metav1.GetOptions{})
	must(t, err)
	if holder, _, _ := unstructured.NestedString(lease.Object, "spec", "holderIdentity"); holder != "" {
		t.Errorf("%s still holds the Lease", holder)
	}
}
