//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/k8stopologyawareschedwg/podfingerprint"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

func (r *rig) fingerprintOf(names ...string) string {
	sum := podfingerprint.NewFingerprint(0)
	for _, name := range names {
		must(r.t, sum.Add(r.name, name))
	}
	return sum.Sign()
}

func (r *rig) awaitCounted(names ...string) {
	r.t.Helper()
	r.awaitAttribute(podfingerprint.Attribute, r.fingerprintOf(names...))
}

func TestObjectFollowsAPodsLife(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	node, err := api.Core.Nodes().Get(r.ctx, r.name, metav1.GetOptions{})
	must(t, err)
	r.await("the owner", func(object *v1alpha2.NodeResourceTopology) error {
		return differ([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: r.name, UID: node.UID}}, object.OwnerReferences)
	})
	r.awaitAvailable("cpu", 7, 8)
	r.awaitCounted()

	pod := r.Pinned("db", 8)
	pod.Containers = append([]sim.Container{{Name: "load", Init: true, CPUs: []int{8, 9, 10}}}, pod.Containers...)
	pod = r.bind(pod)
	r.awaitCounted("db") // It awaits admission, so nothing may match.

	must(t, r.Kubelet.Admit(pod))
	r.awaitAvailable("cpu", 7, 5)
	r.awaitCounted() // It is charged, and still pulling its image.

	must(t, api.SetPhase(r.ctx, r.name, "db", corev1.PodRunning))
	r.awaitCounted("db")

	// An older kubelet goes on listing a pod that has finished.
	r.change(func(s *sim.State) { s.Pods, s.Finished, s.ListsFinished = nil, s.Pods, true })
	must(t, api.SetPhase(r.ctx, r.name, "db", corev1.PodSucceeded))
	r.awaitAvailable("cpu", 7, 8)
	r.awaitAvailable("memory", sim.AllocatableMemory(0), sim.AllocatableMemory(1))
	r.awaitCounted("db")

	r.write("config.yaml", "informerMode: Shared\n")
	r.awaitCounted()

	for _, request := range r.gate.Requests() {
		if strings.Contains(request, "/pods/") || strings.Contains(request, "/nodes/") {
			t.Errorf("the agent sent %s; it should only watch", request)
		}
	}
}

func TestReleaseWithoutAnEventIsFound(t *testing.T) {
	t.Parallel()
	r := startRig(t, "--kubelet-state-dir=", "--kubelet-config-uri=file://"+writeKubeletConfig(t))
	pod := r.Pinned("static", 2, 3)
	must(t, r.Kubelet.Admit(pod))
	must(t, r.Runtime.Run(r.ctx, pod))
	r.awaitAvailable("cpu", 5, 8)

	// The kubelet lets go only some time after the runtime's last event.
	calls := len(r.Kubelet.Calls())
	must(t, r.Runtime.Remove(r.ctx, pod))
	eventually(t, "a read after the events", func() error { return differ(true, len(r.Kubelet.Calls()) >= calls+4) })
	must(t, r.Kubelet.Release(pod))
	r.awaitAvailable("cpu", 7, 8)
}

func writeKubeletConfig(t *testing.T) string {
	path := t.TempDir() + "/kubelet.yaml"
	must(t, os.WriteFile(path, []byte("kind: KubeletConfiguration\ncpuManagerPolicy: static\n"), 0o644))
	return path
}

func TestPolicyFollowsAKubeletRestart(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.awaitAttribute("topologyManagerPolicy", "single-numa-node")
	restart := func(edit func(*sim.State)) {
		r.Kubelet.Stop()
		r.change(edit)
		must(t, r.Kubelet.Start())
	}
	restart(func(s *sim.State) { s.Policy, s.Scope = "restricted", "pod" })
	r.awaitAttribute("topologyManagerPolicy", "restricted")
	r.awaitAttribute("topologyManagerScope", "pod")
	if log := r.agentLog(); strings.Contains(log, "misses the kubelet's flags") {
		t.Errorf("configz with a pinned certificate was not used:\n%s", log)
	}

	restart(func(s *sim.State) { s.Policy, s.ConfigzStatus = "best-effort", http.StatusForbidden })
	r.awaitAttribute("topologyManagerPolicy", "best-effort")
	eventually(t, "the log names the file and the cause", func() error {
		return differ(true, strings.Contains(r.agentLog(), "config.yaml, which misses") && strings.Contains(r.agentLog(), "403"))
	})
}

func TestHeartbeatsCauseNoEvaluationAndNoWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	patch := func(body string, subresource ...string) {
		_, err := api.Core.Nodes().Patch(r.ctx, r.name, types.MergePatchType, []byte(body), metav1.PatchOptions{}, subresource...)
		must(t, err)
	}
	heartbeat := func(second int, memory string) {
		patch(fmt.Sprintf(`{"status":{"allocatable":{"memory":%q},"images":[{"names":["i%d"]}],
			"conditions":[{"type":"Ready","status":"True","lastHeartbeatTime":"2026-01-01T00:00:%02[2]dZ"}]}}`, memory, second), "status")
	}
	heartbeat(0, "1Gi")
	r.write("policies/x.rego", "package topokeeper.exclude\n\nresources contains \"example.com/gpu\" if input.node.labels.hide == \"yes\"\n")
	r.startAgent()
	r.awaitReady()
	evaluations, writes, requests := r.metric("topokeeper_exclude_evaluations_total"), r.writes(), len(r.gate.Requests())

	for second := 1; second <= 10; second++ {
		heartbeat(second, []string{"1Gi", "1073741824"}[second%2])
	}
	// The watch is ordered, so once the label has had its effect the heartbeats have had theirs.
	patch(`{"metadata":{"labels":{"hide":"yes"}}}`)
	r.awaitAvailable(sim.GPU)
	must(t, differ(evaluations+1, r.metric("topokeeper_exclude_evaluations_total")))
	must(t, differ(writes+1, r.writes()))
	if others := slices.DeleteFunc(r.gate.Requests()[requests:], func(s string) bool { return !strings.Contains(s, "/api/v1/") || strings.HasPrefix(s, "WATCH") }); len(others) > 0 {
		t.Errorf("the heartbeats caused requests: %v", others)
	}
}

func TestExclusionsReloadAndApply(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	pod := r.Pinned("train", 2, 3)
	pod.Containers[0].GPUs = []string{sim.GPUName(0, 0)}
	r.admit(pod)
	r.awaitAvailable(sim.GPU, 1, 2)

	r.write("config.yaml", "excludeList:\n  "+r.name+": [example.com/gpu]\n")
	r.awaitAvailable(sim.GPU)

	r.write("config.yaml", "podExclude:\n- {namespacePattern: 'rig-*', namePattern: 'tr*'}\n")
	r.awaitAvailable(sim.GPU, 2, 2)
	r.awaitAvailable("cpu", 7, 8)
	r.awaitCounted("train")

	r.write("config.yaml", "resourceExclude: {'*': [memory]}\n")
	r.awaitAvailable("memory")
	r.awaitEvent(r.name, "EssentialResourceExcluded", "memory is excluded")
	eventually(t, "the changes are logged", func() error {
		return differ(3, strings.Count(r.cli("decisions", "-o", "json"), `"path":"topokeeper/exclude"`))
	})
}

func TestDeviceHealthIsFollowed(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	all := []string{sim.GPUName(0, 0), sim.GPUName(0, 1), sim.GPUName(1, 0), sim.GPUName(1, 1)}
	r.change(func(s *sim.State) { s.Unhealthy = all })
	r.startAgent()
	r.awaitReady()
	r.awaitAvailable(sim.GPU)
	r.change(func(s *sim.State) { s.Unhealthy = nil })
	r.awaitAvailable(sim.GPU, 2, 2)
	r.change(func(s *sim.State) { s.Unhealthy = all[3:] })
	r.awaitAvailable(sim.GPU, 2, 1)
}

func TestBurstStaysWithinTheKubeletsAndTheServersBudgets(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	before, start := r.writes(), time.Now()
	for i := range 200 {
		r.change(func(s *sim.State) {
			s.Pods = []sim.Pod{{Name: "p", UID: "p", Containers: []sim.Container{{Name: "c", Memory: int64(i+1) * sim.Mi}}}}
		})
		time.Sleep(10 * time.Millisecond)
	}
	r.awaitAvailable("memory", sim.AllocatableMemory(0)-200*sim.Mi, sim.AllocatableMemory(1))
	// These are rates: a slow machine only makes them easier to meet.
	seconds := time.Since(start).Seconds()
	if writes := r.writes() - before; float64(writes) > 2+9*seconds {
		t.Errorf("%d writes in %.2f s", writes, seconds)
	}
	calls := slices.DeleteFunc(r.Kubelet.Calls(), func(at time.Time) bool { return at.Before(start) })
	if float64(len(calls)) > 8+24*time.Since(start).Seconds() {
		t.Errorf("%d podresources calls in %.2f s", len(calls), seconds)
	}
}

func TestTakingOverFromNFDWithItsCommandLine(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.overwrite("node-feature-discovery-topology-updater", `"topologyPolicies":["SingleNUMANodeContainerLevel"],"metadata":{"name":"`+r.name+`",
		"labels":{"team":"a"},"annotations":{"topology.node.k8s.io/fingerprint":"old","note":"kept"},
		"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"nfd","uid":"1"}]}`)
	r.admit(r.Pinned("a", 2))
	must(t, r.Kubelet.Admit(r.Pinned("elsewhere", 3)))
	r.write("nfd.conf", "excludeList:\n  '*': [hugepages-2Mi]\n")

	out, err := process.Command(binary, r.name, "-oneshot", "-v", "3", "-logtostderr", "-sleep-interval", "3s", "-port=8080", "-pods-fingerprint=false",
		"-watch-namespace", r.name, "-kubeconfig", r.Path("kubeconfig"), "-config="+r.Path("nfd.conf"), "-podresources-socket", r.Kubelet.Socket,
		"-kubelet-config-uri=file://"+r.Kubelet.Dir+"/config.yaml", "-kubelet-state-dir=", "--sysfs", r.Path("sys"), "--cgroupfs", r.Path("cgroup")).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	object, err := api.NRT(r.ctx, r.name)
	must(t, err)
	must(t, differ([]int64{6, 8}, available(object, "cpu")))
	must(t, differ(nil, available(object, "hugepages-2Mi")))
	must(t, differ(nil, object.TopologyPolicies))
	must(t, differ("", attribute(object, podfingerprint.Attribute)))
	_, err = nrt.ReadRoom(object)
	must(t, err)
	must(t, differ(map[string]string{"note": "kept", nrt.RoomAnnotation: object.Annotations[nrt.RoomAnnotation]}, object.Annotations))
	must(t, differ(map[string]string{"team": "a", "app.kubernetes.io/managed-by": "topokeeper"}, object.Labels))
	if len(object.OwnerReferences) != 1 || object.OwnerReferences[0].Kind != "Node" {
		t.Errorf("owners = %v, want only the Node", object.OwnerReferences)
	}
}

// overwrite applies an object with one empty zone, as another exporter would. Fields are further JSON members.
func (r *rig) overwrite(manager, fields string) {
	r.t.Helper()
	body := `{"apiVersion":"topology.node.k8s.io/v1alpha2","kind":"NodeResourceTopology","zones":[{"name":"node-0","type":"Node"}],` + fields + `}`
	_, err := r.api.NRTs().Patch(r.ctx, r.name, types.ApplyPatchType, []byte(body), metav1.PatchOptions{FieldManager: manager, Force: new(true)})
	must(r.t, err)
}

// The figures for a fleet in docs/performance.md rest on these.
func TestWhatOneNodeAsksOfTheServer(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	const objects = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"
	eventually(t, "the watches", func() error {
		watches := slices.DeleteFunc(r.gate.Requests(), func(request string) bool { return !strings.HasPrefix(request, "WATCH") })
		slices.Sort(watches)
		return differ([]string{"WATCH /api/v1/namespaces", "WATCH /api/v1/nodes", "WATCH /api/v1/pods", "WATCH /apis/resource.k8s.io/v1/resourceslices", "WATCH " + objects}, slices.Compact(watches))
	})
	t.Logf("at start: %q", r.gate.Requests())

	started := len(r.gate.Requests())
	pod := r.bind(r.Pinned("a", 2))
	r.awaitCounted("a")
	must(t, r.Kubelet.Admit(pod))
	r.awaitCounted()
	must(t, api.SetPhase(r.ctx, r.name, "a", corev1.PodRunning))
	r.awaitCounted("a")
	must(t, api.SetPhase(r.ctx, r.name, "a", corev1.PodSucceeded))
	r.awaitAvailable("cpu", 7, 8)
	r.remove(pod)
	r.awaitCounted()
	life := slices.DeleteFunc(r.gate.Requests()[started:], func(request string) bool {
		// Start-up may still be under way.
		return request == "GET "+objects+"/"+r.name || strings.HasPrefix(request, "WATCH") || strings.Contains(request, "resource.k8s.io") || request == "GET "+objects
	})
	must(t, differ(slices.Repeat([]string{"PUT " + objects + "/" + r.name}, 5), life))

	stored, err := api.NRTs().Get(r.ctx, r.name, metav1.GetOptions{})
	must(t, err)
	text, err := stored.MarshalJSON()
	must(t, err)
	t.Logf("a two-zone object is %d bytes", len(text))
}
