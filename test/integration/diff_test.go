//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

// nfdObject is what nfd-topology-updater makes of the node in this test: it does not see the init
// container, it started before the device plugin, and its zones are in a map's order.
const nfdObject = `
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata:
  name: %s
  ownerReferences: [{apiVersion: v1, kind: Namespace, name: nfd, uid: nfd-uid}]
topologyPolicies: [SingleNUMANodeContainerLevel]
zones:
- name: node-1
  type: Node
  resources: [{name: cpu, capacity: "8", allocatable: "8", available: "7"}]
- name: node-0
  type: Node
  resources: [{name: cpu, capacity: "8", allocatable: "7", available: "7"}]
`

func TestSwitchFromNFDAndBack(t *testing.T) {
	const name = "switching"
	ctx := t.Context()
	node, err := sim.Start(sim.TwoSockets)
	must(t, err)
	defer node.Close()
	_, err = api.AddNode(ctx, name)
	must(t, err)
	pod := node.Pinned(name, 8)
	pod.Containers = append(pod.Containers, sim.Container{Name: "fetch", Init: true, CPUs: []int{8, 9, 10}})
	created, err := api.Core.Pods(pod.Namespace).Create(ctx, pod.Object(name), metav1.CreateOptions{})
	must(t, err)
	pod.UID = string(created.UID)
	must(t, node.Kubelet.Admit(pod))
	must(t, api.SetPhase(ctx, pod.Namespace, pod.Name, corev1.PodRunning))

	startAgent := func(flags ...string) (stop func()) {
		agent := process.Command(binary, name, append(append([]string{"agent", "--listen=", "--kubeconfig", api.Kubeconfig}, node.Flags()...), flags...)...)
		must(t, agent.Start())
		return sync.OnceFunc(func() { _, _ = agent.Process.Kill(), agent.Wait() })
	}
	nfdWrites := func() {
		_, err := api.NRTs().Apply(ctx, name, objectFromYAML(t, nfdObject, name), metav1.ApplyOptions{FieldManager: "node-feature-discovery-topology-updater", Force: true})
		must(t, err)
	}
	commands := cleanupCluster{api, t}
	// want maps some fields to a part of "live -> agent: reason".
	awaitDiff := func(wantStatus int, want map[string]string) {
		t.Helper()
		eventually(t, "diff", func() error {
			stdout, stderr, status := commands.start("diff", "--state-dir", node.Path("state"), "-o", "json")()
			var report []struct {
				Node        string
				Differences []struct{ Field, Live, Agent, Reason string }
			}
			failure := fmt.Errorf("want status %d and %q; got %d and %s%s", wantStatus, want, status, stdout, stderr)
			if json.Unmarshal([]byte(stdout), &report) != nil || status != wantStatus || len(report) != 1 || report[0].Node != name {
				return failure
			}
			got := map[string]string{}
			for _, d := range report[0].Differences {
				got[d.Field] = fmt.Sprintf("%s -> %s: %s", d.Live, d.Agent, d.Reason)
			}
			for field, part := range want {
				if !strings.Contains(got[field], part) {
					return failure
				}
			}
			return nil
		})
	}

	if _, stderr, status := commands.start("diff", "--state-dir", node.Path("state"))(); status != 2 || !strings.Contains(stderr, "check that an agent runs") {
		t.Errorf("with no agent, status %d and %s", status, stderr)
	}
	stop := startAgent("--no-publish")
	defer stop()
	awaitDiff(1, map[string]string{"object": "nothing has published"})
	nfdWrites()
	awaitDiff(1, map[string]string{
		"owner":                         "Namespace/nfd -> Node/" + name,
		"annotation topokeeper.io/room": " -> present",
		"topologyPolicies":              "deprecated",
		"order of zones":                "node-1,node-0 -> node-0,node-1",
		"node-1 cpu available":          "7 -> 5: default/" + name + " keeps 2 for an init container",
		"node-0 " + sim.GPU:             "started before its device plugin",
	})
	stop()

	stop = startAgent()
	defer stop()
	awaitDiff(0, nil)
	stop()

	nfdWrites()
	if stdout, stderr, status := commands.start("cleanup", "--node", name)(); status != 0 || !strings.Contains(stdout, "node-feature-discovery-topology-updater has taken it over") {
		t.Errorf("cleanup after the way back gave status %d and %s%s", status, stdout, stderr)
	}
	_, err = api.NRT(ctx, name)
	must(t, err)
}
