package guard

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

// fixture is a guard whose copy of the cluster a test fills by hand. It never runs, so it makes no requests.
type fixture struct {
	*Guard
	t        testing.TB
	now      time.Time
	versions int
}

var logger = slog.New(slog.DiscardHandler)

// builtInRules is shared by the tests, and ends with the process.
var builtInRules = sync.OnceValues(func() (*policies.Engine, error) {
	return policies.Start(context.Background(), policies.Options{Logger: logger})
})

func newFixture(t testing.TB) *fixture {
	t.Helper()
	engine, err := builtInRules()
	if err != nil {
		t.Fatal(err)
	}
	g, err := New(Options{Cluster: &rest.Config{Host: "http://127.0.0.1:0"}, Engine: engine, Logger: logger, Metrics: prometheus.NewRegistry(), Mode: Enforce, SkipFit: labels.Nothing()})
	if err != nil {
		t.Fatal(err)
	}
	clear(g.cluster.failures)
	return &fixture{Guard: g, t: t, now: time.Now()}
}

// nodeWith returns a node with 14 and 16 CPUs, of which pods named NODE/0 and NODE/1 leave so many free.
func nodeWith(name string, first, second int) ledgertest.Node {
	n := ledgertest.New(name, 2, 8, 2)
	for zone, cpus := range []int{14 - first, 16 - second} {
		if cpus > 0 {
			n.Hold(fmt.Sprint(name, "/", zone), cpus, ledgertest.Gi, 0, zone)
		}
	}
	return n
}

// add enters a node with its running pods and its room.
func (f *fixture) add(n ledgertest.Node) {
	f.cluster.setNodeLocked(n.Node, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Node, UID: "uid", Labels: map[string]string{corev1.LabelHostname: n.Node}},
		Status:     corev1.NodeStatus{Allocatable: ledgertest.Resources("cpu=30", "memory=128Gi", "pods=110", ledgertest.GPU+"=4")},
	}, f.now)
	for _, held := range n.Pods {
		object := cpus(held.Key(), len(held.Containers[0].CPUs))
		object.Spec.NodeName, object.Status.StartTime = n.Node, new(metav1.Now())
		f.set(object)
	}
	f.publish(n, func(*v1alpha2.NodeResourceTopology) {})
}

func (f *fixture) publish(n ledgertest.Node, change func(*v1alpha2.NodeResourceTopology)) {
	object, _ := nrt.Build(&nrt.Reading{}, n.Ledger, nrt.Terms{NodeUID: "uid"})
	f.versions++
	object.ResourceVersion = fmt.Sprint(f.versions)
	change(object)
	f.cluster.setTopologyLocked(n.Node, reduceTopology(object), f.now)
}

// podOf returns a pod as the API server stores it, with its requests filled in.
func podOf(key string, containers ...string) *corev1.Pod {
	object := ledgertest.Pod(key, containers...)
	for _, list := range [][]corev1.Container{object.Spec.InitContainers, object.Spec.Containers} {
		for i := range list {
			list[i].Resources.Requests = list[i].Resources.Limits
		}
	}
	return object
}

func cpus(key string, count int) *corev1.Pod {
	return podOf(key, fmt.Sprintf("main cpu=%d memory=1Gi", count))
}

func on(node string, object *corev1.Pod) *corev1.Pod {
	object.Spec.NodeName = node
	return object
}

func (f *fixture) set(object *corev1.Pod) *pod {
	p := reducePod(object.DeepCopy())
	f.cluster.setPodLocked(object.Namespace+"/"+object.Name, p, f.now)
	return p
}

func (f *fixture) remove(key string) { f.cluster.setPodLocked(key, nil, f.now) }

func (f *fixture) binding(object *corev1.Pod, node string) *binding {
	return &binding{pod: f.set(object), object: object, node: node}
}

// judge words the verdict at the fixture's time.
func (f *fixture) judge(b *binding) string {
	v := f.cluster.judgeLocked(b, f.now)
	words := cmp.Or(v.cause, "allowed")
	if v.unknown != "" {
		words += " " + v.unknown
	}
	if v.mayImprove {
		words += " after a wait"
	}
	return words
}

// consent makes a reservation.
func (f *fixture) consent(b *binding) {
	f.t.Helper()
	if v := f.cluster.decide(f.t.Context(), b, time.Time{}); v.cause != "" {
		f.t.Fatalf("%s is refused: %s", b.object.Name, v.cause)
	}
}

// refuse tells the steerer that a pod did not fit on a node.
func (f *fixture) refuse(object *corev1.Pod, node string) {
	f.steerer.inbox[object.UID] = answered{f.binding(object, node), causeFit, f.now}
}

// targets runs one pass, and returns "POD>NODE" for each pod that has a target, in the order of their turns.
func (f *fixture) targets() string {
	s := f.steerer
	s.readInbox()
	s.refresh(f.now)
	s.plan(context.Background(), f.now, true)
	var targets []string
	for _, w := range s.inOrder() {
		if w.target != "" {
			targets = append(targets, w.last.object.Name+">"+w.target)
		}
	}
	return strings.Join(targets, " ")
}

func nominated(object *corev1.Pod, node, by string) *corev1.Pod {
	object.Status.NominatedNodeName = node
	object.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: by, FieldsV1: metav1.NewFieldsV1(`{"f:status":{"f:nominatedNodeName":{}}}`)}}
	return object
}

func withPriority(priority int32, object *corev1.Pod) *corev1.Pod {
	object.Spec.Priority = &priority
	return object
}
