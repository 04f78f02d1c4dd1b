//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/resource"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/ledgertest"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/scheduling"
	"github.com/topokeeper/topokeeper/test/sim"
)

// poolTotals is what each node of a pool has allocatable.
var poolTotals = ledgertest.Resources("cpu=15", "memory=120Gi", "pods=110", sim.GPU+"=4")

// startPool returns nodes with running agents that are ready for a scheduler, and the flag that chooses them.
func startPool(t *testing.T, server *apiserver.Server, kubelets ...func(*sim.State)) (pool []*rig, selector string) {
	t.Helper()
	for _, configure := range kubelets {
		r := newRig(t, server)
		pool = append(pool, r)
		r.change(configure)
		r.editNode(func(node *corev1.Node) {
			node.Labels, node.Spec.Taints = map[string]string{"pool": pool[0].name, "name": r.name}, nil
		})
		node, err := server.Core.Nodes().Get(r.ctx, r.name, metav1.GetOptions{})
		must(t, err)
		node.Status.Capacity, node.Status.Allocatable, node.Status.NodeInfo.KubeletVersion = poolTotals, poolTotals, "v1.34.3"
		_, err = server.Core.Nodes().UpdateStatus(r.ctx, node, metav1.UpdateOptions{})
		must(t, err)
		r.startAgent()
	}
	for _, r := range pool {
		r.awaitRoom()
	}
	return pool, "--selector=pool=" + pool[0].name
}

func defaultKubelet(*sim.State) {}

func (r *rig) editNode(edit func(*corev1.Node)) {
	r.t.Helper()
	node, err := r.api.Core.Nodes().Get(r.ctx, r.name, metav1.GetOptions{})
	must(r.t, err)
	edit(node)
	_, err = r.api.Core.Nodes().Update(r.ctx, node, metav1.UpdateOptions{})
	must(r.t, err)
}

// awaitRoom waits until the room accounts for the kubelet's pods, all of which must hold something.
func (r *rig) awaitRoom() {
	r.t.Helper()
	r.await("the room", func(object *v1alpha2.NodeResourceTopology) error {
		room, err := nrt.ReadRoom(object)
		if err != nil {
			return err
		}
		pods := r.Kubelet.State().Pods
		return differ(true, room.Pods() == len(pods) && !slices.ContainsFunc(pods, func(pod sim.Pod) bool { return !room.Accounts(pod.UID) }))
	})
}

// podOf returns a pod as [ledgertest.Pod] does, in a form that the API server takes.
func podOf(key string, containers ...string) *corev1.Pod {
	pod := ledgertest.Pod(key, containers...)
	pod.TypeMeta, pod.UID = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ""
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			list[i].Image, list[i].Resources.Requests = "localhost/app:1", list[i].Resources.Limits
		}
	}
	return pod
}

func randomPod(random *rand.Rand, key string, mostCPUs int) *corev1.Pod {
	container := func(name string) string {
		return fmt.Sprintf("%s cpu=%d memory=1Gi %s=%d", name, 1+random.IntN(mostCPUs), sim.GPU, random.IntN(3)/2)
	}
	containers := []string{container("main")}
	if extra := []string{"init", "helper", "", ""}[random.IntN(4)]; extra != "" {
		containers = append(containers, container(extra))
	}
	pod := podOf(key, containers...)
	pod.Status.QOSClass = corev1.PodQOSGuaranteed
	return pod
}

// takeFrom subtracts a pod's requests from what is left of a node's totals, if they are within it.
func takeFrom(left corev1.ResourceList, pod *corev1.Pod) bool {
	requests := resource.PodRequests(pod, resource.PodResourcesOptions{})
	for name, amount := range requests {
		if amount.Cmp(left[name]) > 0 {
			return false
		}
	}
	for name, amount := range requests {
		rest := left[name]
		rest.Sub(amount)
		left[name] = rest
	}
	return true
}

// The kubelets are scheduling.Admit, which shares no code with the model.
func TestKubeletsAdmitExactlyWhatCapacityCounts(t *testing.T) {
	pool, selector := startPool(t, api, defaultKubelet,
		func(s *sim.State) { s.Policy, s.NoMemoryManager = "restricted", true },
		func(s *sim.State) { s.CPUOptions = map[string]string{"full-pcpus-only": "true"} },
		func(s *sim.State) { s.Scope = "pod" })
	counted, overcounted := 0, 0
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		left := map[string]corev1.ResourceList{}
		for _, r := range pool {
			// The kubelet goes first. A room does not list a pod that only the kubelet has, so awaitRoom would take it for an empty node's.
			r.change(func(s *sim.State) { s.Pods = nil })
			must(t, api.Core.Pods(r.name).DeleteCollection(r.ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
			left[r.name] = poolTotals.DeepCopy()
			r.runRandomPods(random, left[r.name])
		}
		for _, r := range pool {
			r.awaitRoom()
		}
		for range 4 {
			pod := randomPod(random, "default/shape", 5)
			manifest, err := json.Marshal(pod)
			must(t, err)
			cmd := process.Command(binary, "", "capacity", selector, "--kubeconfig="+api.Kubeconfig, "-f", "-", "-o", "json")
			cmd.Stdin = strings.NewReader(string(manifest))
			out, err := cmd.Output()
			must(t, err)
			var got, want struct {
				Total, Scheduler, Undecided int
				AtMost                      bool
			}
			must(t, json.Unmarshal(out, &got))
			for _, r := range pool {
				byTotals := 0
				for rest := left[r.name].DeepCopy(); takeFrom(rest, pod); {
					byTotals++
				}
				want.Scheduler, want.Total = want.Scheduler+byTotals, want.Total+r.admissible(pod, byTotals)
			}
			if err := differ(want, got); err != nil {
				t.Errorf("seed %d: %v\nfor %s\n%s", seed, err, manifest, out)
			}
			counted, overcounted = counted+want.Total, overcounted+want.Scheduler-want.Total
		}
	}
	if counted < 30 || overcounted < 10 {
		t.Errorf("%d pods fit, and the scheduler would count %d more: too few to show agreement", counted, overcounted)
	}
}

// runRandomPods starts a few pinned pods, and one in the shared pool, which only the totals show.
func (r *rig) runRandomPods(random *rand.Rand, left corev1.ResourceList) {
	r.t.Helper()
	create := func(pod *corev1.Pod) *corev1.Pod {
		pod.Spec.NodeName = r.name
		created, err := r.api.Core.Pods(r.name).Create(r.ctx, pod, metav1.CreateOptions{})
		must(r.t, err)
		return created
	}
	shared := podOf(r.name+"/shared", fmt.Sprintf("main cpu=%dm", 1+random.IntN(2500)))
	takeFrom(left, create(shared))
	for i := range random.IntN(4) {
		pod := randomPod(random, fmt.Sprint(r.name, "/pinned-", i), 3)
		if placed, reason := scheduling.Admit(r.Shape, r.Kubelet.State(), pod); reason == "" && takeFrom(left, pod) {
			placed.UID = string(create(pod).UID)
			must(r.t, r.Kubelet.Admit(placed))
			must(r.t, r.api.SetPhase(r.ctx, r.name, pod.Name, corev1.PodRunning))
		}
	}
}

// admissible returns how many copies of a pod the node's kubelet admits before it rejects one, up to a limit.
func (r *rig) admissible(pod *corev1.Pod, limit int) int {
	state := r.Kubelet.State()
	for count := range limit {
		placed, reason := scheduling.Admit(r.Shape, state, pod)
		if reason != "" {
			return count
		}
		state.Pods = append(state.Pods, placed)
	}
	return limit
}
