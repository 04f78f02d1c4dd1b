//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const containerdConfig = "/etc/containerd/config.toml"

// awaitDecision waits until the agent's log shows that the runtime asked it about a pod.
func awaitDecision(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	eventually(t, "a decision on pod "+pod.Name, func() error {
		out, err := run("", cli, "decisions", "--at", "node", "--pod", pod.Name, "-o", "json")
		if err == nil && !strings.Contains(out, string(pod.UID)) {
			err = fmt.Errorf("the log has:\n%s", out)
		}
		return err
	})
}

// awaitSource waits until the agent has one of its sources, such as nri.
func awaitSource(t *testing.T, source string) {
	t.Helper()
	eventually(t, "the agent's source "+source, func() error {
		up, err := metric("topokeeper_source_up", `source="`+source+`"`)
		if err == nil && up != 1 {
			err = fmt.Errorf("topokeeper_source_up is %v", up)
		}
		return err
	})
}

func TestPodsStartThroughFaults(t *testing.T) {
	t.Log("the agent hangs")
	t.Cleanup(func() { onNode(t, "kill -CONT "+agentProcess) })
	onNode(t, "kill -STOP "+agentProcess)
	first := startPod(t, newPod("while-hung", pinned("app", 4, "64Mi")))

	t.Log("the agent is killed while a pod starts")
	second := createPod(t, newPod("while-dead", pinned("app", 1, "64Mi")))
	killAgent(t)
	awaitPod(t, second, corev1.PodRunning)
	awaitAvailable(t, "cpu", 2, 0)
	awaitAgent(t)

	t.Log("containerd restarts while a pod starts")
	before := agentPID(t)
	third := newPod("while-restarting", pinned("app", 1, "64Mi"))
	third.Spec.RestartPolicy = corev1.RestartPolicyAlways
	stopDaemon(t, "containerd")
	third = startPod(t, third)
	awaitAvailable(t, "cpu", 1, 0)

	t.Log("the same agent is asked again")
	awaitSource(t, "nri")
	fourth := startPod(t, newPod("afterwards", shared("app")))
	awaitDecision(t, fourth)
	requireSameAgent(t, before)
	deletePod(t, first, second, third, fourth)
}

// coldStart kills every daemon and container of the node, and waits for the kubelet.
func coldStart(t *testing.T) {
	t.Helper()
	awaitCPUsReturned(t)
	onNode(t, "timeout 200 cold-start")
	awaitNode(t)
}

// The first part's cold start on containerd 1.7 is undone by the second's, which saves one.
func TestColdStart(t *testing.T) {
	t.Cleanup(func() {
		if t.Failed() {
			onNode(t, "use-containerd 2.4")
			coldStart(t)
			awaitAgent(t)
		}
	})
	t.Run("containerd 1.7", testContainerd17)
	t.Run("required plugin", testRequiredPlugin)
}

func testContainerd17(t *testing.T) {
	config := filepath.Join(t.TempDir(), "config.toml")
	must(t, os.WriteFile(config, []byte(onNode(t, "use-containerd 1.7 && cat "+containerdConfig)), 0o644))
	topokeeper(t, "enable-nri", "--write", config)
	copyToNode(t, config, containerdConfig)
	coldStart(t)
	if version := onNode(t, "ctr version"); !strings.Contains(version, " 1.7.") {
		t.Fatalf("the node does not run containerd 1.7:\n%s", version)
	}

	awaitAgent(t)
	awaitSource(t, "nri")
	awaitSource(t, "cri")
	awaitDecision(t, startPod(t, newPod("on-1-7", pinned("app", 4, "64Mi"))))
	awaitAvailable(t, "cpu", 3, 0)
}

func testRequiredPlugin(t *testing.T) {
	const toleration = "tolerate-missing-nri-plugins.noderesource.dev"
	_, table, _ := strings.Cut(readFile(t, repoRoot+"/deploy/runtime/containerd-fail-closed.toml"), "version = 3\n")
	writeOnNode(t, containerdConfig, onNode(t, "use-containerd 2.4 && cat "+containerdConfig)+table)
	t.Cleanup(func() {
		onNode(t, "use-containerd 2.4")
		stopDaemon(t, "containerd")
		awaitSource(t, "nri")
	})

	// The agent comes last, so that the other pods are sure to meet a runtime without it.
	selectNodes := func(system string) {
		kubectl(t, "--namespace", release, "patch", "daemonset", release+"-agent", "--field-manager", "helm",
			"--patch", `{"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/os": "`+system+`"}}}}}`)
	}
	t.Cleanup(func() { selectNodes("linux") })
	selectNodes("none")
	kubectl(t, "--namespace", release, "delete", "pods", "--selector", "app.kubernetes.io/component=agent")

	static := newPod("static", shared("app"))
	static.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	static.Annotations = map[string]string{toleration: "true"}
	manifest, err := yaml.Marshal(static)
	must(t, err)
	static.Name += "-" + nodeName
	t.Cleanup(func() {
		onNode(t, "rm /etc/kubernetes/manifests/static.yaml")
		eventually(t, "the static pod to go", func() error {
			pods, err := core.Pods(podNamespace).List(context.Background(), metav1.ListOptions{})
			if err == nil && len(pods.Items) > 0 {
				err = fmt.Errorf("pod %s is still there", pods.Items[0].Name)
			}
			return err
		})
	})
	onNode(t, "touch /run/hold-kubelet")
	stopDaemon(t, "kubelet")
	writeOnNode(t, "/etc/kubernetes/manifests/static.yaml", string(manifest))
	ordinary := createPod(t, newPod("ordinary", shared("app")))
	coldStart(t)

	awaitPod(t, static, corev1.PodRunning)
	awaitEvent(t, ordinary, `required plugin "topokeeper" not present`)

	selectNodes("linux")
	awaitPod(t, ordinary, corev1.PodRunning)
	awaitDecision(t, ordinary)
}
