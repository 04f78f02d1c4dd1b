//go:build integration

package integration

import (
	"errors"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/test/sim"
)

// admitBad admits a pod that denyLabelled denies, with a controller of the given kind. It stays Pending, as on a real node.
func (r *rig) admitBad(name, owner string, cpu int) sim.Pod {
	r.t.Helper()
	pod := r.Pinned(name, cpu)
	pod.Namespace, pod.Labels = r.name, map[string]string{"bad": "true"}
	object := pod.Object(r.name)
	object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: owner, Name: "o", UID: "o", Controller: new(true)}}
	object, err := api.Core.Pods(r.name).Create(r.ctx, object, metav1.CreateOptions{})
	must(r.t, err)
	pod.UID = string(object.UID)
	must(r.t, errors.Join(r.Kubelet.Admit(pod), api.SetPhase(r.ctx, r.name, name, corev1.PodPending)))
	return pod
}

func (r *rig) retry(pods ...sim.Pod) {
	r.t.Helper()
	for _, pod := range pods {
		if r.create(pod) == nil {
			r.t.Fatalf("%s was let through", pod.Name)
		}
	}
}

func (r *rig) evictions() (requests []string) {
	for _, request := range r.gate.Requests() {
		if pod, ok := strings.CutSuffix(request, "/eviction"); ok {
			requests = append(requests, pod[strings.LastIndex(pod, "/")+1:])
		}
	}
	return requests
}

func TestADeniedPodIsNamedAndThenEvicted(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.write("policies/no.rego", denyLabelled)
	r.startAgent()
	r.awaitReady()
	daemon, first := r.admitBad("daemon", "DaemonSet", 2), r.admitBad("first", "ReplicaSet", 3)
	// The fingerprint leaves out pending pods. Once it has this one, the agent knows those before it.
	r.admit(r.Pinned("a", 8))
	r.awaitCounted("a")
	for range 5 {
		r.retry(daemon, first)
	}
	denial := func(pod string) query.Denial {
		return query.Denial{Namespace: r.name, Pod: pod, Container: "app", Rules: []string{"no-bad"}}
	}
	r.awaitStatus("the denials", func(s *query.Status) error {
		return differ([]query.Denial{denial("daemon"), denial("first")}, s.Denied)
	})
	must(t, differ(nil, r.evictions()))

	r.write("config.yaml", "rules: {no-bad: {onDeny: evict}}\n")
	eventually(t, "an eviction", func() error {
		r.retry(daemon, first)
		return differ(1, r.metric(`topokeeper_evictions_total{result="evicted"}`))
	})
	object, err := api.Core.Pods(r.name).Get(r.ctx, "first", metav1.GetOptions{})
	must(t, err)
	must(t, differ(true, object.DeletionTimestamp != nil))
	r.awaitEvent("first", "PolicyEviction", "denied by no-bad")
	eventually(t, "it is logged", func() error { return differ(true, strings.Contains(r.cli("decisions", "--at", "evicted"), "first")) })

	// Its replacement waits, as its owner has just lost a pod.
	r.remove(first)
	second := r.admitBad("second", "ReplicaSet", 4)
	r.admit(r.Pinned("b", 9))
	r.awaitCounted("a", "b")
	for range 5 {
		r.retry(second)
	}
	r.awaitStatus("the denials", func(s *query.Status) error {
		return differ([]query.Denial{denial("daemon"), denial("second")}, s.Denied)
	})
	must(t, differ([]string{"first"}, r.evictions()))
}

func TestAVoidRuleKeepsItsVerdictAcrossAHandover(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.write("policies/no.rego", denyLabelled)
	r.startAgent()
	r.awaitReady()
	job := r.admitBad("job", "Job", 2)
	r.retry(job)

	must(t, os.Mkdir(r.Path("void"), 0o755))
	r.write("void/no.rego", "package topokeeper.rules.no_bad\n\ndeny contains \"never\" if to_number(input.pod.name) > 0\n")
	next := r.startSuccessor("--policy-dir=" + r.Path("void"))
	r.stopAgent()
	if err := next.create(job); err == nil || !strings.Contains(err.Error(), "its last verdict stands: remove the label bad") {
		t.Errorf("the retry gave %v", err)
	}
	must(t, next.create(badPod("never-denied")))
}
