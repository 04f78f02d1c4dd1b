//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Each zone has 64Mi of hugepages, and each of du.yaml's three replicas wants 40Mi. The node's total
// holds all three, so without the guard the scheduler binds the last, and its replacements, to their death.
func TestGuard(t *testing.T) {
	const startupTaint = "topokeeper.io/starting"
	t.Cleanup(func() {
		_, _ = run("", "kubectl", "taint", "node", nodeName, startupTaint+"-") // Only a failure leaves it.
		must(t, install())
	})
	kubectl(t, "taint", "node", nodeName, startupTaint+":NoSchedule")
	must(t, install("--set", "guard.enabled=true,guard.startupTaint="+startupTaint))
	eventually(t, "the guard to lift the startup taint", func() error {
		if taints := kubectl(t, "get", "node", nodeName, "-o", "jsonpath={.spec.taints}"); strings.Contains(taints, startupTaint) {
			return fmt.Errorf("the node has %s", taints)
		}
		return nil
	})

	apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: telco}}")
	apply(t, readFile(t, "testdata/du.yaml"))
	// settled waits until two replicas run and the third has been refused for its hugepages. It returns them by phase.
	settled := func() (byPhase map[corev1.PodPhase][]string) {
		t.Helper()
		eventually(t, "two replicas to run and one to wait", func() error {
			pods, err := core.Pods("telco").List(t.Context(), metav1.ListOptions{})
			if err != nil {
				return err
			}
			byPhase = map[corev1.PodPhase][]string{}
			for _, pod := range pods.Items {
				if pod.Status.Phase == corev1.PodFailed {
					must(t, fmt.Errorf("pod %s failed: %s", pod.Name, pod.Status.Message))
				}
				byPhase[pod.Status.Phase] = append(byPhase[pod.Status.Phase], pod.Name)
			}
			if len(byPhase[corev1.PodRunning]) != 2 || len(byPhase[corev1.PodPending]) != 1 {
				return fmt.Errorf("the pods are %v", byPhase)
			}
			described := kubectl(t, "--namespace", "telco", "describe", "pod", byPhase[corev1.PodPending][0])
			_, events, _ := strings.Cut(described, "\nEvents:")
			if !strings.Contains(events, "bind.topokeeper.local") || !strings.Contains(events, "24Mi of the 40Mi hugepages-2Mi") {
				return fmt.Errorf("kubectl describe gives no reason:\n%s", described)
			}
			t.Logf("kubectl describe:%s", events)
			return nil
		})
		return byPhase
	}
	before := settled()
	waiting := before[corev1.PodPending][0]
	eventually(t, "the refusal in the decision log", func() error {
		out, err := run("", cli, "decisions", "--at", "bind", "--pod", waiting)
		if err == nil && !strings.Contains(out, "guard-fit") {
			err = fmt.Errorf("the log has:\n%s", out)
		}
		return err
	})
	out, err := run("", cli, "doctor")
	must(t, err)
	t.Logf("$ topokeeper doctor\n%s", out)

	// The place that a replica leaves goes to the waiting one or to its own replacement, and never to both.
	kubectl(t, "--namespace", "telco", "delete", "pod", before[corev1.PodRunning][0])
	settled()
	if events := kubectl(t, "--namespace", "telco", "get", "events", "--field-selector", "source=kubelet,type=Warning"); strings.Contains(events, "Error") {
		t.Errorf("the kubelet rejected a pod:\n%s", events)
	}

	t.Run("Prometheus has data for the dashboard and the alerts", testMonitoring)
}
