//go:build integration

package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/memlimit"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

var rigs atomic.Int64

// rig is a simulated node with its Node object, a namespace of the same name, and an agent behind a gate.
type rig struct {
	*sim.Node
	t       *testing.T
	ctx     context.Context
	api     *apiserver.Server
	name    string
	gate    *apiserver.Gate
	agent   *exec.Cmd
	address string
	// memoryLimit, if set, is that of the next agent's cgroup.
	memoryLimit int64
}

// startRig returns a two-socket node whose agent is ready.
func startRig(t *testing.T, flags ...string) *rig {
	t.Helper()
	r := newRig(t, api)
	r.startAgent(flags...)
	r.awaitReady()
	return r
}

// newRig returns a node whose agent has not been started.
func newRig(t *testing.T, server *apiserver.Server) *rig {
	t.Helper()
	r := &rig{t: t, ctx: t.Context(), api: server, name: fmt.Sprintf("rig-%d", rigs.Add(1))}
	var err error
	r.Node, err = sim.Start(sim.TwoSockets)
	must(t, err)
	t.Cleanup(r.Close)
	r.gate, err = server.NewGate()
	must(t, err)
	t.Cleanup(r.gate.Close)
	must(t, apiserver.WriteKubeconfig(r.gate.Config, r.Path("kubeconfig")))
	must(t, os.Mkdir(r.Path("policies"), 0o755))
	must(t, os.Mkdir(r.Path("cgroup"), 0o755))
	r.write("cgroup/cgroup.controllers", "")
	_, err = server.AddNode(r.ctx, r.name)
	must(t, err)
	_, err = server.Core.Namespaces().Create(r.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.name}}, metav1.CreateOptions{})
	must(t, err)
	t.Cleanup(func() {
		r.stopAgent()
		if t.Failed() {
			t.Logf("the agent's log:\n%s", r.agentLog())
		}
	})
	return r
}

func (r *rig) agentArgs(flags ...string) []string {
	return slices.Concat([]string{"agent"}, r.Flags(), []string{
		"--kubeconfig=" + r.Path("kubeconfig"), "--policy-dir=" + r.Path("policies"), "--config=" + r.Path("config.yaml"),
		// No test may pass thanks to the timer, or fail because the machine is busy.
		"--sleep-interval=0", "--policy-timeout=1400ms",
	}, flags)
}

func (r *rig) startAgent(flags ...string) {
	r.t.Helper()
	var err error
	r.address, err = apiserver.FreeAddress()
	must(r.t, err)
	log, err := os.OpenFile(r.Path("agent.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	must(r.t, err)
	defer log.Close()
	r.agent = process.Command(binary, r.name, r.agentArgs(append(flags, "--listen="+r.address)...)...)
	r.agent.Stdout, r.agent.Stderr = log, log
	if r.memoryLimit > 0 {
		r.agent.Env = append(r.agent.Env, "GOMAXPROCS=2", fmt.Sprint("GOMEMLIMIT=", r.memoryLimit)) // As in the chart.
		memlimit.Confine(r.t, r.agent, r.memoryLimit)
		r.t.Cleanup(r.stopAgent) // Before its cgroup is removed.
	}
	must(r.t, r.agent.Start())
}

// stopAgent fails the test unless the agent was still running, and exits cleanly.
func (r *rig) stopAgent() {
	if r.agent == nil {
		return
	}
	_ = r.agent.Process.Signal(syscall.SIGTERM) // Wait reports an agent that has died.
	if err := r.agent.Wait(); err != nil {
		r.t.Errorf("the agent ended with: %v", err)
	}
	r.agent = nil
}

func (r *rig) killAgent() {
	must(r.t, r.agent.Process.Kill())
	_ = r.agent.Wait() // It reports the signal.
	r.agent = nil
}

func (r *rig) agentLog() string {
	log, _ := os.ReadFile(r.Path("agent.log"))
	return string(log)
}

// awaitReady returns when the agent is ready and, if it is to be, connected to NRI.
func (r *rig) awaitReady() {
	r.t.Helper()
	eventually(r.t, "the agent is ready", func() error {
		if _, err := process.Get(r.ctx, r.address, "/readyz"); err != nil {
			return err
		}
		if !slices.Contains(r.agent.Args, "--nri-socket=") && (r.metric(`topokeeper_source_up{source="nri"}`) != 1 || len(r.Runtime.Syncs()) == 0) {
			return fmt.Errorf("not connected to NRI")
		}
		return nil
	})
}

func (r *rig) awaitUnready(reason string) {
	r.t.Helper()
	eventually(r.t, "the agent is unready", func() error {
		if body, err := process.Get(r.ctx, r.address, "/readyz"); err == nil || !strings.Contains(body, reason) {
			return fmt.Errorf("/readyz says %q, want a failure with %q", body, reason)
		}
		return nil
	})
}

// metric returns the value of one series, or -1 if it is absent.
func (r *rig) metric(series string) float64 {
	page, _ := process.Get(r.ctx, r.address, "/metrics")
	for line := range strings.Lines(page) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			must(r.t, err)
			return value
		}
	}
	return -1
}

func (r *rig) awaitMetric(series string, want float64) {
	r.t.Helper()
	eventually(r.t, series, func() error { return differ(want, r.metric(series)) })
}

func differ[T any](want, got T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("(-want +got):\n%s", diff)
	}
	return nil
}

// write replaces a file under the node's directory.
func (r *rig) write(name, content string) {
	r.t.Helper()
	staged := r.Path(filepath.Base(name) + ".staged")
	must(r.t, os.WriteFile(staged, []byte(content), 0o644))
	must(r.t, os.Rename(staged, r.Path(name)))
}

func (r *rig) change(edit func(*sim.State)) {
	r.t.Helper()
	_, err := r.Kubelet.Change(edit)
	must(r.t, err)
}

// bind creates a pod in the rig's namespace, and returns it with its UID. The kubelet has not seen it.
func (r *rig) bind(pod sim.Pod) sim.Pod {
	r.t.Helper()
	pod.Namespace = r.name
	object, err := r.api.Core.Pods(r.name).Create(r.ctx, pod.Object(r.name), metav1.CreateOptions{})
	must(r.t, err)
	pod.UID = string(object.UID)
	return pod
}

// admit binds a pod, has the kubelet admit it, and reports it as running. The runtime has not seen it.
func (r *rig) admit(pod sim.Pod) sim.Pod {
	r.t.Helper()
	pod = r.bind(pod)
	must(r.t, r.Kubelet.Admit(pod))
	must(r.t, r.api.SetPhase(r.ctx, r.name, pod.Name, corev1.PodRunning))
	return pod
}

func (r *rig) remove(pod sim.Pod) {
	r.t.Helper()
	must(r.t, r.Kubelet.Release(pod))
	must(r.t, r.api.DeletePod(r.ctx, r.name, pod.Name))
}

func (r *rig) await(what string, check func(*v1alpha2.NodeResourceTopology) error) {
	r.t.Helper()
	eventually(r.t, what, func() error {
		object, err := r.api.NRT(r.ctx, r.name)
		if err != nil {
			return err
		}
		return check(object)
	})
}

// available returns a resource's figure in each zone that has it.
func available(object *v1alpha2.NodeResourceTopology, resource string) []int64 {
	var figures []int64
	for _, zone := range object.Zones {
		for _, r := range zone.Resources {
			if r.Name == resource {
				figures = append(figures, r.Available.Value())
			}
		}
	}
	return figures
}

func (r *rig) awaitAvailable(resource string, want ...int64) {
	r.t.Helper()
	r.await("available "+resource, func(object *v1alpha2.NodeResourceTopology) error { return differ(want, available(object, resource)) })
}

func attribute(object *v1alpha2.NodeResourceTopology, name string) string {
	for _, a := range object.Attributes {
		if a.Name == name {
			return a.Value
		}
	}
	return ""
}

func (r *rig) awaitAttribute(name, want string) {
	r.t.Helper()
	r.await(name, func(object *v1alpha2.NodeResourceTopology) error { return differ(want, attribute(object, name)) })
}

// writes counts the agent's requests to create or update its object.
func (r *rig) writes() (count int) {
	for _, request := range r.gate.Requests() {
		if strings.Contains(request, "noderesourcetopologies") && (strings.HasPrefix(request, "PUT") || strings.HasPrefix(request, "POST")) {
			count++
		}
	}
	return count
}

// cli runs a command against the node's state directory.
func (r *rig) cli(args ...string) string {
	r.t.Helper()
	out, err := process.Command(binary, r.name, append(args, "--state-dir="+r.Path("state"))...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("topokeeper %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// awaitEvent waits for an Event with the given reason about an object, whose message holds text.
func (r *rig) awaitEvent(about, reason, text string) {
	r.t.Helper()
	eventually(r.t, "an Event", func() error {
		events, err := r.api.Core.Events("").List(r.ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + about + ",reason=" + reason})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Source.Host == r.name && strings.Contains(e.Message, text) }) {
			return fmt.Errorf("no %s with %q among %v", reason, text, events.Items)
		}
		return nil
	})
}
