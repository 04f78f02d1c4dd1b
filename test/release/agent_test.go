//go:build integration && linux

package release

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

const (
	nodeName = "worker"
	// scenario has the inputs of every command that these tests run.
	scenario = "testdata/scenario"
)

// agent is the binary, running on a simulated node.
type agent struct {
	*sim.Node
	address string
	// stop ends it, and waits.
	stop func()
}

func newNode(t *testing.T) *sim.Node {
	t.Helper()
	node, err := sim.Start(sim.TwoSockets)
	must(t, err)
	t.Cleanup(node.Close)
	return node
}

// startAgent returns once the agent is connected to the runtime.
func startAgent(t *testing.T, node *sim.Node, flags ...string) *agent {
	t.Helper()
	address, err := apiserver.FreeAddress()
	must(t, err)
	var log bytes.Buffer
	// The decisions of an old release must not age out.
	always := []string{"--listen=" + address, "--policy-timeout=1400ms", "--decision-log-age=876000h"}
	cmd := process.Command(binary, nodeName, slices.Concat([]string{"agent"}, node.Flags(), always, flags)...)
	cmd.Stderr = &log
	must(t, cmd.Start())
	stop := sync.OnceFunc(func() {
		if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil || t.Failed() {
			t.Errorf("the agent ended with %v, and logged:\n%s", err, &log)
		}
	})
	t.Cleanup(stop)
	eventually(t, "the agent to connect to NRI", func() error {
		page, err := process.Get(t.Context(), address, "/metrics")
		if err == nil && (!strings.Contains(page, `topokeeper_source_up{source="nri"} 1`) || len(node.Runtime.Syncs()) == 0) {
			err = errors.New("it has not")
		}
		return err
	})
	return &agent{node, address, stop}
}

// query gets a route of the query API.
func (a *agent) query(t *testing.T, route string) []byte {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", a.Path("state/query.sock"))
	}}}
	response, err := client.Get("http://localhost" + route)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s, %v: %s", route, response.Status, err, body)
	}
	return body
}

// strayPod is one that the scenario's rule denies.
func strayPod(node *sim.Node) sim.Pod {
	pod := node.Pinned("stray", 12, 13)
	pod.Containers[0].GPUs = []string{sim.GPUName(1, 0)}
	return pod
}

// runScenario gives the agent an aligned pod, a misaligned one, a shared one and a denied one.
func runScenario(t *testing.T, api *apiserver.Server) *agent {
	t.Helper()
	ctx := t.Context()
	_, err := api.AddNode(ctx, nodeName)
	must(t, err)
	node := newNode(t)
	writeFile(t, node.Path("cgroup/cgroup.controllers"), []byte("cpuset memory\n"))
	a := startAgent(t, node, "--kubeconfig="+api.Kubeconfig, "--policy-dir="+scenario+"/policies", "--config="+scenario+"/config.yaml")

	train, far := a.Pinned("train", 2, 3, 4, 5), a.Pinned("far", 8, 9)
	train.Labels, train.Containers[0].GPUs = map[string]string{"team": "vision"}, []string{sim.GPUName(0, 0)}
	far.Labels, far.Containers[0].GPUs = train.Labels, []string{sim.GPUName(0, 1)}
	far.Containers = slices.Insert(far.Containers, 0, sim.Container{Name: "restore", Init: true, CPUs: []int{8, 9, 10}})
	for _, pod := range []sim.Pod{train, far, sim.Shared("web"), strayPod(a.Node)} {
		object, err := api.Core.Pods(pod.Namespace).Create(ctx, pod.Object(nodeName), metav1.CreateOptions{})
		must(t, err)
		pod.UID = string(object.UID)
		must(t, errors.Join(a.Kubelet.Admit(pod), api.SetPhase(ctx, pod.Namespace, pod.Name, corev1.PodRunning)))
		eventually(t, "the agent to know pod "+pod.Name, func() error { return contains(a.query(t, "/v1/status"), pod.UID) })
		writeCgroup(t, node, pod)
		if err := a.Runtime.Run(ctx, pod); (err != nil) != (pod.Name == "stray") {
			t.Fatalf("running pod %s: %v", pod.Name, err)
		}
	}
	eventually(t, "an audit", func() error { return contains(a.query(t, "/v1/decisions?at=audit"), "device-away-from-cpus") })
	eventually(t, "the agent to settle", func() error {
		_, unready := process.Get(ctx, a.address, "/readyz")
		return errors.Join(unready, process.Command(binary, nodeName, "diff", "--state-dir="+a.Path("state"), "--kubeconfig="+api.Kubeconfig).Run())
	})
	return a
}

// writeCgroup stands in for the kernel's account of a pod's last container.
func writeCgroup(t *testing.T, node *sim.Node, pod sim.Pod) {
	t.Helper()
	linux := node.Runtime.Request(pod, pod.Containers[len(pod.Containers)-1]).Container.Linux
	for name, content := range map[string]string{
		"cpuset.cpus.effective": linux.Resources.Cpu.Cpus,
		"cpuset.mems.effective": cmp.Or(linux.Resources.Cpu.Mems, "0-1"),
		"memory.numa_stat":      "anon N0=1048576 N1=1048576\nfile N0=0 N1=0",
	} {
		writeFile(t, node.Path("cgroup", linux.CgroupsPath, name), []byte(content+"\n"))
	}
}

func contains(text []byte, part string) error {
	if !bytes.Contains(text, []byte(part)) {
		return fmt.Errorf("no %q in:\n%s", part, text)
	}
	return nil
}

func TestRunningAgent(t *testing.T) {
	api, err := apiserver.Start(t.Context())
	must(t, err)
	t.Cleanup(api.Close)
	must(t, api.InstallCRD(t.Context()))
	a := runScenario(t, api)

	t.Run("object", func(t *testing.T) { testObject(t, api) })
	t.Run("metrics", func(t *testing.T) { testMetrics(t, a) })
	t.Run("routes", func(t *testing.T) {
		today := facts{}
		for _, route := range []string{"/v1/status", "/v1/locality", "/v1/decisions"} {
			addFields(t, today, route, a.query(t, route))
		}
		for _, filter := range strings.Fields("id=a namespace=a pod=a rule=a action=deny at=node since=2020-01-01T00:00:00Z limit=1 before=2 after=1 oldest=true") {
			a.query(t, "/v1/decisions?"+filter) // An unknown one is refused.
		}
		for _, route := range []string{"/healthz", "/readyz"} {
			_, err := process.Get(t.Context(), a.address, route)
			must(t, err)
		}
		// The object and the events have baselines of their own.
		for fact := range today {
			if strings.Contains(fact, ": .object.") || strings.Contains(fact, ".events[].input.") {
				today.Delete(fact)
			}
		}
		requireReleased(t, "routes.txt", today)
	})
	t.Run("decision events", func(t *testing.T) {
		today := facts{}
		addFields(t, today, "event", topokeeper(t, "decisions", "--state-dir="+a.Path("state"), "-o", "json"))
		requireReleased(t, "events.txt", today)
	})
	t.Run("JSON output", func(t *testing.T) { testJSONOutput(t, a, api) })
	if *record != "" {
		a.stop()
		recordState(t, a.Path("state"))
	}
}

func testObject(t *testing.T, api *apiserver.Server) {
	object, err := api.NRT(t.Context(), nodeName)
	must(t, err)
	today := facts{}
	for _, attribute := range object.Attributes {
		today.Insert("attribute " + attribute.Name + "=" + attribute.Value)
	}
	for key, value := range object.Labels {
		today.Insert("label " + key + "=" + value)
	}
	for _, zone := range object.Zones {
		today.Insert("zone " + zone.Name + " has the type " + zone.Type)
		for _, attribute := range zone.Attributes {
			today.Insert("zone " + zone.Name + " has the attribute " + attribute.Name + "=" + attribute.Value)
		}
		for _, resource := range zone.Resources {
			today.Insert(fmt.Sprintf("zone %s has %s: %d of %d", zone.Name, resource.Name, resource.Available.Value(), resource.Allocatable.Value()))
		}
	}
	object.ManagedFields = nil
	text, err := json.Marshal(object)
	must(t, err)
	addFields(t, today, "field", text)
	requireReleased(t, "object.txt", today)
}

func testJSONOutput(t *testing.T, a *agent, api *apiserver.Server) {
	local, cluster := "--state-dir="+a.Path("state"), "--kubeconfig="+api.Kubeconfig
	today := facts{}
	run := func(command string, args ...string) {
		addFields(t, today, command, topokeeper(t, slices.Concat(strings.Fields(command), args, []string{"-o", "json"})...))
	}
	run("version")
	run("topology", local)
	run("pods", local)
	run("top", local)
	run("doctor", local)
	run("explain", local, "-f", scenario+"/pods.yaml")
	run("explain", local, cluster, "train")
	run("cleanup", cluster, "--dry-run")
	run("check", scenario+"/job.yaml")
	run("enable-nri", scenario+"/containerd.toml")
	run("policy list")
	run("policy test", scenario+"/policies")
	run("decisions replay", local)
	// Without the scenario's config, this agent publishes another object.
	elsewhere := "--state-dir=" + a.Path("other-state")
	other := startAgent(t, a.Node, elsewhere, cluster, "--no-publish")
	eventually(t, "the second agent to be ready", func() error {
		_, err := process.Get(t.Context(), other.address, "/readyz")
		return err
	})
	run("diff", elsewhere, cluster)
	run("agent", append(a.Flags(), "--oneshot", "--no-publish")...)
	for fact := range today {
		// The input has a baseline of its own.
		if strings.HasPrefix(fact, "decisions replay: ") && strings.Contains(fact, ".input.") {
			today.Delete(fact)
		}
	}
	requireReleased(t, "json-output.txt", today)
}
