//go:build integration

// Package conformance runs a real NodeResourceTopologyMatch scheduler, with its cache on,
// against agents on simulated nodes. The caller supplies the scheduler: see docs/nrt.md.
package conformance

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/k8stopologyawareschedwg/podfingerprint"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/ledgertest"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

var (
	scheduler     = flag.String("scheduler", "", "path of a kube-scheduler that has the plugin NodeResourceTopologyMatch")
	schedulerRule = flag.String("rule", "released", "the fingerprint rule that this scheduler follows: released or master")
)

const (
	namespace = "default"
	license   = "example.com/license"
	// patience only ends a test that has failed.
	patience = 3 * time.Minute
	// manyResyncs is how long a node is watched to show that its cache does not resync, which it tries every second.
	manyResyncs = 10 * time.Second
)

const schedulerConfig = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {leaderElect: false}
clientConnection: {kubeconfig: %q}
profiles:
- schedulerName: default-scheduler
  plugins:
    multiPoint:
      enabled: [{name: NodeResourceTopologyMatch}]
  pluginConfig:
  - name: NodeResourceTopologyMatch
    args: {cacheResyncPeriodSeconds: 1}
`

// bystanders are the Burstable pods on which the two fingerprint rules differ.
var bystanders = map[string]func(*sim.Pod) *corev1.Pod{
	"unpublished-resource": func(pod *sim.Pod) *corev1.Pod {
		object := pod.Object("")
		object.Spec.Containers[0].Resources.Limits = ledgertest.Resources("cpu=100m", license+"=1")
		object.Spec.Containers[0].Resources.Requests = nil
		return object
	},
	"device-in-init-container": func(pod *sim.Pod) *corev1.Pod {
		pod.Containers = append([]sim.Container{{Name: "init", Init: true, GPUs: []string{sim.GPUName(0, 0)}}}, pod.Containers...)
		object := pod.Object("")
		object.Spec.Containers[0].Resources.Requests = ledgertest.Resources("cpu=100m")
		return object
	},
}

// The scheduler charges a reserved pod to every zone until the fingerprint matches. So after
// one pod of six CPUs, a second one is bound only if the cache has taken the agent's object.
func TestTheSchedulersCacheResyncs(t *testing.T) {
	otherRule, known := map[string]string{"released": "master", "master": "released"}[*schedulerRule]
	if *scheduler == "" || !known {
		t.Fatal("run make conformance SCHEDULER=PATH; -rule, if given, is released or master")
	}
	api, err := apiserver.Start(t.Context())
	must(t, err)
	t.Cleanup(api.Close)
	must(t, api.InstallCRD(t.Context()))
	binary, err := process.Build(t.TempDir())
	must(t, err)

	var nodes []*node
	for _, rule := range []string{*schedulerRule, "all", otherRule} {
		for bystander := range bystanders {
			nodes = append(nodes, startNode(t, api, binary, rule, bystander))
		}
	}
	// An object that is created after the scheduler has started never enters its cache.
	for _, n := range nodes {
		await(t, n.name+" publishes its object", patience, func(ctx context.Context) bool {
			object, err := api.NRT(ctx, n.name)
			for i := 0; err == nil && i < len(object.Attributes); i++ {
				if object.Attributes[i].Name == podfingerprint.Attribute {
					return true
				}
			}
			return false
		})
	}
	config := filepath.Join(t.TempDir(), "scheduler.yaml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, schedulerConfig, api.Kubeconfig), 0o644))
	start(t, exec.Command(*scheduler, "--config="+config, "--secure-port=0"))

	for _, n := range nodes {
		t.Run(n.name, func(t *testing.T) {
			bystander := sim.Shared(n.name + "-bystander")
			n.run(t, bystanders[n.bystander](&bystander), &bystander)
			first := n.Pinned(n.name+"-first", 2, 3, 4, 5, 6, 7)
			n.run(t, first.Object(""), &first)

			second := n.Pinned(n.name+"-second", 8, 9, 10, 11, 12, 13).Object("")
			if n.rule != otherRule {
				if n.schedule(t, second, patience) == nil {
					t.Error("the second pod was never bound: the cache has not resynced")
				}
			} else if n.schedule(t, second, manyResyncs) != nil {
				t.Errorf("the cache resynced with the rule %s too, so this test shows nothing; is the cache on?", otherRule)
			}
		})
	}
}

// node is a simulated node with its agent.
type node struct {
	*sim.Node
	api                   *apiserver.Server
	name, rule, bystander string
}

func startNode(t *testing.T, api *apiserver.Server, binary, rule, bystander string) *node {
	t.Helper()
	simulated, err := sim.Start(sim.TwoSockets)
	must(t, err)
	t.Cleanup(simulated.Close)
	n := &node{simulated, api, rule + "-" + bystander, rule, bystander}

	allocatable := ledgertest.Resources("cpu=15", "memory=120Gi", "pods=110", license+"=1")
	allocatable[sim.GPU] = *resource.NewQuantity(int64(n.Zones*n.GPUs), resource.DecimalSI)
	must(t, api.AddReadyNode(t.Context(), n.name, allocatable))

	// The default is not written, so that the test holds it to the released rule.
	config := ""
	if rule != "released" {
		config = "fingerprintRule: " + rule
	}
	must(t, os.WriteFile(n.Path("config.yaml"), []byte(config), 0o644))
	start(t, process.Command(binary, n.name, append([]string{"agent", "--kubeconfig=" + api.Kubeconfig, "--config=" + n.Path("config.yaml"), "--listen=127.0.0.1:0"}, n.Flags()...)...))
	return n
}

// run has the scheduler bind a pod to the node, and then plays the kubelet.
func (n *node) run(t *testing.T, object *corev1.Pod, placed *sim.Pod) {
	t.Helper()
	bound := n.schedule(t, object, patience)
	if bound == nil {
		t.Fatalf("%s was never bound", object.Name)
	}
	placed.UID = string(bound.UID)
	must(t, n.Kubelet.Admit(*placed))
	must(t, n.api.SetPhase(t.Context(), namespace, placed.Name, corev1.PodRunning))
}

// schedule returns the pod once it is bound, or nil. A resync wakes no waiting pod, so a refused one is made anew.
func (n *node) schedule(t *testing.T, pod *corev1.Pod, limit time.Duration) (bound *corev1.Pod) {
	t.Helper()
	pods := n.api.Core.Pods(namespace)
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: n.name}
	for deadline := time.Now().Add(limit); bound == nil && time.Now().Before(deadline); {
		_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
		must(t, err)
		await(t, "the scheduler tries "+pod.Name, patience, func(ctx context.Context) bool {
			live, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
			if err == nil && live.Spec.NodeName != "" {
				bound = live
			}
			return err == nil && len(live.Status.Conditions) > 0
		})
		if bound == nil {
			must(t, n.api.DeletePod(t.Context(), namespace, pod.Name))
			time.Sleep(500 * time.Millisecond)
		}
	}
	return bound
}

// start runs a program until the test ends, and shows its output if the test has failed.
func start(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended already.
		_ = cmd.Wait()
		if output, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s:\n%s", cmd.Path, output[max(len(output)-3000, 0):])
		}
		log.Close()
	})
}

func await(t *testing.T, what string, limit time.Duration, done func(context.Context) bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, limit, true, func(ctx context.Context) (bool, error) { return done(ctx), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
