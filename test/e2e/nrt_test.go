//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/k8stopologyawareschedwg/podfingerprint"
	corev1 "k8s.io/api/core/v1"
)

const mebibyte = 1 << 20

func fingerprint(t *testing.T, pods ...*corev1.Pod) string {
	t.Helper()
	sum := podfingerprint.NewFingerprint(len(pods))
	for _, pod := range pods {
		must(t, sum.AddPod(pod))
	}
	return sum.Sign()
}

func TestObjectFollowsPods(t *testing.T) {
	awaitAvailable(t, "cpu", 3, 4)
	awaitAvailable(t, "hugepages-2Mi", 64*mebibyte, 64*mebibyte)
	awaitAttribute(t, podfingerprint.Attribute, fingerprint(t))
	idle, err := readNRT()
	must(t, err)
	memory := available(idle, "memory")

	// The kubelet lists one CPU for this pod, and goes on holding the three of its init container.
	prepared := newPod("prepared", pinned("app", 1, "64Mi"))
	prepared.Spec.InitContainers = []corev1.Container{pinned("init", 3, "64Mi", "true")}
	prepared = startPod(t, prepared)
	awaitAvailable(t, "cpu", 0, 4)

	big := startPod(t, newPod("big", pinned("app", 3, "256Mi")))
	awaitAvailable(t, "cpu", 0, 1)
	awaitAvailable(t, "memory", memory[0]-64*mebibyte, memory[1]-256*mebibyte)
	awaitAttribute(t, podfingerprint.Attribute, fingerprint(t, big, prepared))

	// The kubelet agrees that only one is free.
	extra := awaitPod(t, createPod(t, newPod("extra", pinned("app", 2, "64Mi"))), corev1.PodFailed)
	if extra.Status.Reason != "TopologyAffinityError" {
		t.Errorf("two more CPUs were refused with %s, want TopologyAffinityError", extra.Status.Reason)
	}

	deletePod(t, prepared, extra)
	awaitAvailable(t, "cpu", 3, 1)

	// A pod that has finished holds nothing, although the memory manager's checkpoint still has it.
	onNode(t, fmt.Sprintf("kill $(head -qn 1 /sys/fs/cgroup/kubepods/pod%s/*/cgroup.procs)", big.UID))
	awaitAvailable(t, "cpu", 3, 4)
	awaitAvailable(t, "memory", memory...)
}

func TestExcludeRuleAppliesLive(t *testing.T) {
	before := agentPID(t)
	t.Run("excluded", func(t *testing.T) {
		setPolicies(t, map[string]string{"exclude.rego": `package topokeeper.exclude

resources contains name if {
	input.node.labels["kubernetes.io/hostname"] == "lab-node"
	some name in input.resources
	startswith(name, "hugepages-")
}
`})
		awaitAvailable(t, "hugepages-2Mi")
		awaitAvailable(t, "cpu", 3, 4)
	})
	awaitAvailable(t, "hugepages-2Mi", 64*mebibyte, 64*mebibyte)
	requireSameAgent(t, before)
}

func TestObjectFollowsKubeletRestart(t *testing.T) {
	awaitAttribute(t, "topologyManagerPolicy", "single-numa-node")
	awaitAttribute(t, "topologyManagerScope", "container")
	before := agentPID(t)

	reconfigureKubelet(t, map[string]any{"topologyManagerPolicy": "restricted", "topologyManagerScope": "pod"})
	awaitAttribute(t, "topologyManagerPolicy", "restricted")
	awaitAttribute(t, "topologyManagerScope", "pod")
	requireSameAgent(t, before)
}

func agentPID(t *testing.T) string {
	t.Helper()
	return onNode(t, "pid="+agentProcess+" && kill -0 $pid && printf $pid")
}

func requireSameAgent(t *testing.T, pid string) {
	t.Helper()
	if now := agentPID(t); now != pid {
		t.Errorf("the agent restarted: it was process %s and is %s", pid, now)
	}
}
