//go:build integration

// Package guard runs the guard with a real kube-apiserver and kube-scheduler, and real agents on simulated nodes.
// The tests share one cluster, so they run one after the other.
package guard

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/test/ledgertest"
	"github.com/topokeeper/topokeeper/test/replica"
	"github.com/topokeeper/topokeeper/test/scheduling"
	"github.com/topokeeper/topokeeper/test/sim"
)

var cluster *scheduling.Cluster

// shape leaves 15 and 16 CPUs to pods.
var shape = sim.Shape{Zones: 2, CPUs: 16, GPUs: 4}

// kinds has two nodes each, named KIND-0 and KIND-1.
var kinds = map[string]func(*sim.State){
	"single":     func(*sim.State) {},
	"restricted": func(s *sim.State) { s.Policy, s.NoMemoryManager = "restricted", true },
	"cores":      func(s *sim.State) { s.CPUOptions = map[string]string{"full-pcpus-only": "true"} },
	"podscope":   func(s *sim.State) { s.Scope = "pod" },
}

func TestMain(m *testing.M) {
	code, err := runAll(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runAll(m *testing.M) (code int, err error) {
	if cluster, err = scheduling.Start(context.Background()); err != nil {
		return 0, err
	}
	defer cluster.Close()
	for kind, configure := range kinds {
		for i := range 2 {
			node, err := cluster.AddNode(fmt.Sprint(kind, "-", i), shape, configure)
			if err != nil {
				return 0, err
			}
			if err := node.StartAgent(); err != nil {
				return 0, err
			}
		}
	}
	return m.Run(), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until check passes. The limit only ends a test that has failed.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	if err := scheduling.Await(context.WithoutCancel(t.Context()), 2*time.Minute, check); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

// workspace is a test's namespace. Its pods are gone when the test ends.
type workspace struct {
	t         *testing.T
	ctx       context.Context
	namespace string
}

var workspaces int

func newWorkspace(t *testing.T, labels map[string]string) workspace {
	t.Helper()
	workspaces++
	w := workspace{t, context.WithoutCancel(t.Context()), fmt.Sprint("test-", workspaces)}
	_, err := cluster.Core.Namespaces().Create(w.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace, Labels: labels}}, metav1.CreateOptions{})
	must(t, err)
	w.awaitRooms()
	t.Cleanup(func() {
		must(t, cluster.Core.Pods(w.namespace).DeleteCollection(w.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		eventually(t, "the pods are gone", func() error { return expect(len(w.pods()) == 0, "some are left") })
	})
	return w
}

func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func (w workspace) awaitRooms() {
	w.t.Helper()
	for _, node := range cluster.Nodes {
		eventually(w.t, "the room is published", func() error { return node.Published(w.ctx) })
	}
}

// pod returns a pod with containers as [ledgertest.Pod] takes them, in which "gpu" is short for the nodes' GPUs.
func (w workspace) pod(name string, containers ...string) *corev1.Pod {
	var spelled []string
	for _, c := range containers {
		spelled = append(spelled, strings.ReplaceAll(c, " gpu=", " "+sim.GPU+"="))
	}
	pod := ledgertest.Pod(w.namespace+"/"+name, spelled...)
	pod.UID = ""
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			list[i].Image = "localhost/app:1"
		}
	}
	return pod
}

// only limits a pod to some nodes.
func only(pod *corev1.Pod, nodes ...string) *corev1.Pod {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: nodes}}}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}}}
	return pod
}

func (w workspace) create(pod *corev1.Pod) *corev1.Pod {
	w.t.Helper()
	created, err := cluster.Core.Pods(w.namespace).Create(w.ctx, pod, metav1.CreateOptions{})
	must(w.t, err)
	return created
}

// fill runs pods of the given numbers of CPUs on a node, one after the other and past the scheduler. They are named NODE-0 and up.
func (w workspace) fill(node string, cpus ...int) {
	w.t.Helper()
	for i, count := range cpus {
		pod := w.pod(fmt.Sprint(node, "-", i), fmt.Sprintf("main cpu=%d memory=1Gi", count))
		pod.Spec.NodeName = node
		w.awaitRunning(w.create(pod).Name, node)
	}
	w.awaitRooms()
}

func (w workspace) delete(name string) {
	w.t.Helper()
	must(w.t, cluster.Core.Pods(w.namespace).Delete(w.ctx, name, metav1.DeleteOptions{}))
}

func (w workspace) pods() []corev1.Pod {
	w.t.Helper()
	list, err := cluster.Core.Pods(w.namespace).List(w.ctx, metav1.ListOptions{})
	must(w.t, err)
	return list.Items
}

func (w workspace) await(name, what string, check func(*corev1.Pod) bool) {
	w.t.Helper()
	eventually(w.t, name+" "+what, func() error {
		pod, err := cluster.Core.Pods(w.namespace).Get(w.ctx, name, metav1.GetOptions{})
		return errors.Join(err, expect(err == nil && check(pod), "it has the node %q and the status %+v", pod.Spec.NodeName, pod.Status))
	})
}

func (w workspace) awaitRunning(name, node string) {
	w.t.Helper()
	w.await(name, "runs on "+node, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning && pod.Spec.NodeName == node })
}

func (w workspace) awaitRejected(name string) {
	w.t.Helper()
	w.await(name, "is rejected by the kubelet", func(pod *corev1.Pod) bool { return pod.Status.Reason == "TopologyAffinityError" })
}

// awaitRefusal waits for the text in the condition that kubectl shows.
func (w workspace) awaitRefusal(name, text string) {
	w.t.Helper()
	w.await(name, "is refused with "+text, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == "" && len(pod.Status.Conditions) == 1 && strings.Contains(pod.Status.Conditions[0].Message, text)
	})
}

// startReplica returns a guard that is ready. Rule, if set, is a file of Rego.
func startReplica(t *testing.T, rule string, flags ...string) *replica.Replica {
	t.Helper()
	// Each test has a Lease of its own, so that it does not wait out the reservations of the last one.
	lease := "--lease=" + strings.ToLower(strings.ReplaceAll(t.Name(), "/", "-"))
	r, err := replica.New(cluster.Binary, cluster.Kubeconfig, cluster.Dir, append(flags, lease, "--policy-timeout=500ms")...)
	must(t, err)
	if rule != "" {
		must(t, os.WriteFile(filepath.Join(r.Dir, "policies", "rule.rego"), []byte(rule), 0o644))
	}
	must(t, r.Start())
	t.Cleanup(func() {
		if err := r.End(syscall.SIGTERM); err != nil || t.Failed() {
			t.Errorf("the guard ended with %v; its log:\n%s", err, r.Log())
		}
	})
	eventually(t, "the guard is ready", func() error { return r.Ready(t.Context()) })
	return r
}

func register(t *testing.T, to *replica.Replica) {
	t.Helper()
	must(t, cluster.Register(t.Context(), to))
	t.Cleanup(func() {
		if err := cluster.Unregister(context.WithoutCancel(t.Context())); !apierrors.IsNotFound(err) {
			must(t, err)
		}
	})
}

// startGuard starts one replica, which gets all bindings.
func startGuard(t *testing.T, rule string, flags ...string) *replica.Replica {
	t.Helper()
	r := startReplica(t, rule, flags...)
	register(t, r)
	return r
}

// startPair starts two replicas. All bindings go to the one that does not decide.
func startPair(t *testing.T, rule string) (leader, standby *replica.Replica) {
	t.Helper()
	leader, standby = startReplica(t, rule), startReplica(t, rule)
	awaitMetric(t, leader, "leader", 1)
	register(t, standby)
	return leader, standby
}

func awaitMetric(t *testing.T, r *replica.Replica, series string, want float64) {
	t.Helper()
	eventually(t, series, func() error {
		got := r.Sum(t.Context(), series)
		return expect(got == want, "it is %v, want %v", got, want)
	})
}
