package guard

import (
	"fmt"
	"testing"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// steering has a node where a pod of 6 CPUs is refused, and the given ones, each with room for one such pod.
func steering(t *testing.T, nodes ...string) *fixture {
	f := newFixture(t)
	f.add(nodeWith("full", 5, 5))
	for _, name := range nodes {
		f.add(nodeWith(name, 7, 5))
	}
	return f
}

func (f *fixture) want(targets string) {
	f.t.Helper()
	if got := f.targets(); got != targets {
		f.t.Fatalf("the targets are %q, want %q", got, targets)
	}
}

func TestNoNodeGetsMorePodsThanFitTogether(t *testing.T) {
	f := steering(t, "a", "b")
	for i := range 4 {
		f.refuse(cpus(fmt.Sprint("ml/p", i), 6), "full")
	}
	f.want("p0>a p1>b")
	f.add(nodeWith("c", 14, 5))
	f.want("p0>a p1>b p2>c p3>c")
}

func TestAHigherPriorityTakesALowerOnesPlace(t *testing.T) {
	f := steering(t, "a")
	f.refuse(cpus("ml/low", 6), "full")
	f.want("low>a")
	f.refuse(withPriority(1, cpus("ml/high", 6)), "full")
	f.want("high>a")
	f.remove("ml/high")
	f.now = f.now.Add(2 * time.Second)
	f.want("low>a")
}

func TestOnlyNodesThatWouldTakeThePodAreCandidates(t *testing.T) {
	node := func(change func(*corev1.Node)) func(*fixture, *corev1.Pod) {
		return func(f *fixture, _ *corev1.Pod) { change(f.cluster.nodes["a"].object) }
	}
	for name, spoil := range map[string]func(*fixture, *corev1.Pod){
		"the selector differs":          func(_ *fixture, p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "b"} },
		"a taint":                       node(func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}} }),
		"being deleted":                 node(func(n *corev1.Node) { n.DeletionTimestamp = new(metav1.Now()) }),
		"shared pods use up the totals": func(f *fixture, _ *corev1.Pod) { f.set(on("a", podOf("web/a", "main cpu=7"))) },
		"an outstanding pod":            func(f *fixture, _ *corev1.Pod) { f.set(on("a", cpus("ml/other", 2))) },
		"a reservation":                 func(f *fixture, _ *corev1.Pod) { f.consent(f.binding(cpus("ml/other", 2), "a")) },
		"the scheduler's nominee":       func(f *fixture, _ *corev1.Pod) { f.set(nominated(cpus("ml/other", 2), "a", "kube-scheduler")) },
		"a predecessor's nominee":       func(f *fixture, _ *corev1.Pod) { f.set(nominated(cpus("ml/other", 2), "a", fieldManager)) },
		"no room": func(f *fixture, _ *corev1.Pod) {
			f.publish(nodeWith("a", 7, 5), func(o *v1alpha2.NodeResourceTopology) { o.Annotations = nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, object := steering(t, "a", "b"), cpus("ml/p", 6)
			spoil(f, object)
			f.refuse(object, "full")
			f.want("p>b")
		})
	}
}

func TestTheSchedulersOwnNominationStays(t *testing.T) {
	f := steering(t, "a")
	f.refuse(nominated(cpus("ml/p", 6), "full", "kube-scheduler"), "full")
	f.want("")
	f.set(cpus("ml/p", 6)) // The scheduler has cleared it.
	f.want("p>a")
}

func TestCandidatesThatTheSchedulerPassesOverRotateAndRest(t *testing.T) {
	f := steering(t, "a", "b")
	f.refuse(cpus("ml/p", 6), "full")
	for _, node := range []string{"a", "b", "a", "b"} {
		f.want("p>" + node)
		f.refuse(nominated(cpus("ml/p", 6), node, fieldManager), "full")
	}
	f.want("")
	f.now = f.now.Add(11 * time.Second)
	f.want("p>a")
}

func TestANominationEndsWhenItNoLongerHolds(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"the zone is taken": func(f *fixture) { f.set(on("a", cpus("ml/other", 2))) },
		"the scheduler finds no node": func(f *fixture) {
			object := cpus("ml/p", 6)
			object.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
			f.set(object)
			f.now = f.now.Add(2 * time.Second)
		},
		"the scheduler has stopped trying": func(f *fixture) { f.now = f.now.Add(3 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			f := steering(t, "a")
			f.refuse(cpus("ml/p", 6), "full")
			f.want("p>a")
			change(f)
			f.want("")
		})
	}
}

func TestWaitingPodsAreSummedPastTheLimitOfShapes(t *testing.T) {
	f := steering(t)
	for i := range maxShapes + 5 {
		f.now = f.now.Add(time.Millisecond)
		f.refuse(podOf(fmt.Sprint("ml/p", i), fmt.Sprintf("main cpu=6 memory=%dMi nvidia.com/gpu=1", 1024+i)), "full")
	}
	f.want("")
	shapes := summarize(f.steerer.waiting).shapes
	if first := shapes["cpu=6,memory=1Gi,nvidia.com/gpu=1"]; len(shapes) != maxShapes+1 || first.pods != 1 || shapes["other"].pods != 5 {
		t.Errorf("the shapes are %v", shapes)
	}
}

// BenchmarkSearch looks through 5,000 nodes for a pod that fits on none.
func BenchmarkSearch(b *testing.B) {
	f := newFixture(b)
	for i := range 5000 {
		f.add(nodeWith(fmt.Sprint("node-", i), 5, 5))
	}
	for b.Loop() {
		clear(f.steerer.waiting)
		f.refuse(cpus("ml/p", 6), "node-0")
		f.want("")
	}
}
