//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/cpuset"
	"sigs.k8s.io/yaml"
)

// tryOnNode runs a script as root in the node's busybox shell. It returns both of its outputs.
func tryOnNode(script string) (string, error) {
	return run("", labScript, "sh", script)
}

func onNode(t *testing.T, script string) string {
	t.Helper()
	out, err := tryOnNode(script)
	must(t, err)
	return out
}

// copyToNode puts a file of this machine at a path on the node. It stays there.
func copyToNode(t *testing.T, from, to string) {
	t.Helper()
	mustRun(t, "cp", from, filepath.Join(os.Getenv("NUMA_LAB_SHARE"), "transfer"))
	onNode(t, fmt.Sprintf("mkdir -p %s && mv /share/transfer %s", path.Dir(to), to))
}

// writeOnNode puts text at a path on the node. It stays there.
func writeOnNode(t *testing.T, to, text string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, []byte(text), 0o644))
	copyToNode(t, file, to)
}

// buildProgram compiles a main package, such as "./test/dradriver", and returns the program's path.
func buildProgram(t *testing.T, pkg string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), path.Base(pkg))
	mustRun(t, "go", "build", "-C", repoRoot, "-ldflags", "-s -w", "-o", program, pkg)
	return program
}

// reconfigureKubelet restarts the kubelet with some top-level settings changed, such as
// {"topologyManagerScope": "pod"}, until the test ends. However often a test calls it, one restart undoes it all.
func reconfigureKubelet(t *testing.T, settings map[string]any) {
	t.Helper()
	const file = "/var/lib/kubelet/config.yaml"
	old := onNode(t, "cat "+file)
	if _, err := tryOnNode("[ -e " + file + ".old ]"); err != nil {
		onNode(t, "cp "+file+" "+file+".old")
		t.Cleanup(func() {
			onNode(t, "mv "+file+".old "+file)
			restartDaemon(t, "kubelet")
		})
	}
	var config map[string]any
	must(t, yaml.Unmarshal([]byte(old), &config))
	maps.Copy(config, settings)
	changed, err := yaml.Marshal(config)
	must(t, err)
	writeOnNode(t, file, string(changed))
	restartDaemon(t, "kubelet")
}

// restartDaemon restarts "kubelet" or "containerd", and waits until the node takes pods and the agent is ready.
func restartDaemon(t *testing.T, daemon string) {
	t.Helper()
	stopDaemon(t, daemon)
	awaitNode(t)
	awaitAgent(t)
}

// stopDaemon ends a daemon, which the node starts again a second later.
func stopDaemon(t *testing.T, daemon string) {
	t.Helper()
	if daemon == "kubelet" {
		// An older kubelet keeps the CPUs of the last pod that it judged, even a deleted one, until it judges another.
		awaitNode(t)
		awaitCPUsReturned(t)
	}
	onNode(t, `pid=$(pidof `+daemon+`) && kill $pid && while [ -e /proc/$pid ]; do sleep 0.2; done`)
}

// awaitCPUsReturned waits until the kubelet has taken back the CPUs of pods that are gone. That takes two
// writes of its checkpoint, and a kubelet that is ended between them refuses to start again.
func awaitCPUsReturned(t *testing.T) {
	t.Helper()
	eventually(t, "the kubelet's CPU checkpoint to settle", func() error {
		var state struct {
			DefaultCPUSet string
			Entries       map[types.UID]map[string]string
		}
		must(t, json.Unmarshal([]byte(onNode(t, "cat /var/lib/kubelet/cpu_manager_state")), &state))
		pods, err := core.Pods("").List(context.Background(), metav1.ListOptions{FieldSelector: "status.phase!=Failed,status.phase!=Succeeded"})
		if err != nil {
			return err
		}
		lists := []string{state.DefaultCPUSet}
		for _, pod := range pods.Items {
			lists = slices.AppendSeq(lists, maps.Values(state.Entries[pod.UID]))
		}
		if cpus, err := cpuset.Parse(strings.Join(lists, ",")); err != nil || cpus.String() != "0-7" {
			return errors.Join(err, fmt.Errorf("the shared pool and the active pods have only %v", lists))
		}
		return nil
	})
}

// awaitNode waits until the kubelet is working through its pods. The Node's conditions would not do,
// as they stay as they were through a quick restart.
func awaitNode(t *testing.T) {
	t.Helper()
	probe := newPod("probe", shared("probe", "true"))
	probe.Spec.NodeSelector = map[string]string{"e2e/no-such-label": "true"}
	onNode(t, "timeout 200 load-images")
	created, err := core.Pods(podNamespace).Create(context.Background(), probe, metav1.CreateOptions{})
	must(t, err)
	// A rejection is the kubelet's quickest answer.
	awaitPod(t, created, "Failed")
	deletePod(t, created)
}
