//go:build integration

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/ledgertest"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

// awaitAnswer runs a command until it ends with a status and prints each text, white space aside.
func (r *rig) awaitAnswer(status int, args []string, texts ...string) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(args), func() error {
		cmd := process.Command(binary, r.name, args...)
		cmd.Env = append(cmd.Env, "KUBECONFIG="+r.api.Kubeconfig)
		out, _ := cmd.CombinedOutput() // The status is checked below.
		flat := strings.Join(strings.Fields(string(out)), " ")
		missing := slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return strings.Contains(flat, text) })
		if got := cmd.ProcessState.ExitCode(); got != status || len(missing) > 0 {
			return fmt.Errorf("status %d, want %d; %q missing from:\n%s", got, status, missing, out)
		}
		return nil
	})
}

func TestRejectionIsExplainedAfterTheNodeHasChanged(t *testing.T) {
	r := startRig(t)
	a, b := r.admit(r.Pinned("a", 2, 3, 4, 5)), r.admit(r.Pinned("b", 8, 9, 10, 11))
	r.awaitAvailable("cpu", 3, 4)
	state := "--state-dir=" + r.Path("state")
	r.awaitAnswer(0, []string{"explain", state, r.name + "/b"}, "is already admitted", "node-1")
	r.awaitAnswer(0, []string{"doctor", state}, "ok fingerprint", "ok other-writer", "ok crd")

	late := r.bind(r.Pinned("late", 1, 2, 3, 4, 5, 6))
	r.awaitAnswer(1, []string{"explain", state, "-n", r.name, "pod/late"}, "node-1 cpu 6 4 2 "+r.name+"/b (4)")
	pod, err := api.Core.Pods(r.name).Get(r.ctx, late.Name, metav1.GetOptions{})
	must(t, err)
	pod.Status.Phase, pod.Status.StartTime = corev1.PodFailed, new(metav1.Now())
	pod.Status.Reason, pod.Status.Message = "TopologyAffinityError", "Pod was rejected: Resources cannot be allocated with Topology locality"
	r.remove(a)
	r.remove(b)
	r.awaitAvailable("cpu", 7, 8)
	_, err = api.Core.Pods(r.name).UpdateStatus(r.ctx, pod, metav1.UpdateOptions{})
	must(t, err)

	r.awaitEvent(late.Name, "NUMARejection", "node-0 has 3 of the 6 cpu wanted; held by "+r.name+"/a (4)")
	r.awaitAnswer(0, []string{"explain", state, r.name + "/late"}, "with TopologyAffinityError at", "node-0 cpu 6 3 3", "As the node is now, "+r.name+"/late fits")
	r.awaitMetric(`topokeeper_rejected_pods_total{reason="TopologyAffinityError"}`, 1)
	r.awaitMetric(`topokeeper_largest_pod{resource="cpu",zone="node-1"}`, 8)

	r.awaitAnswer(0, []string{"__complete", "explain", "-n", r.name, "la"}, "late :4")
	r.awaitAnswer(0, []string{"__complete", "topology", "--node", r.name}, r.name+" ")
	r.awaitAnswer(0, []string{"__complete", "pods", "-n", r.name}, r.name+" ")
}

func TestExplainSaysWhyItCannotGetAPod(t *testing.T) {
	r := newRig(t, api)
	r.awaitAnswer(2, []string{"explain", "gone"}, `pods "gone" not found`, "topokeeper decisions --at rejected")

	stranger := *api.Config
	stranger.BearerToken = "unknown"
	must(t, apiserver.WriteKubeconfig(&stranger, r.Path("stranger")))
	r.awaitAnswer(2, []string{"explain", "gone", "--kubeconfig", r.Path("stranger")}, "Unauthorized; check that you may get the pod")
}

func TestCommandsWorkBeforeAnythingIsInstalled(t *testing.T) {
	server, err := apiserver.Start(t.Context())
	must(t, err)
	t.Cleanup(server.Close)
	r := newRig(t, server)
	must(t, r.Runtime.Run(r.ctx, r.admit(r.Pinned("a", 8, 9))))
	local := slices.DeleteFunc(r.Flags(), func(flag string) bool { return strings.HasPrefix(flag, "--state-dir") })

	r.awaitAnswer(0, []string{"doctor"}, "topokeeper is not installed", "warning crd", "you may install the chart", "skipped kubelet "+r.name)
	r.awaitAnswer(2, []string{"doctor", "--node=nowhere"}, `there is no Linux node "nowhere"`)
	r.awaitAnswer(2, []string{"topology"}, "install the chart", "--local")
	r.awaitAnswer(0, append([]string{"doctor"}, local...), "topology manager single-numa-node", "ok nri", "ok cri", "ok devices")
	r.awaitAnswer(0, append([]string{"topology"}, local...), "AA .. .. .. 8-15")
	r.awaitAnswer(0, append([]string{"pods"}, local...), "node-1:8-9")
	r.change(func(s *sim.State) { s.Policy = "none" })
	r.awaitAnswer(1, append([]string{"doctor"}, local...), "problem topology-manager")

	// An agent that has been given neither rights nor the CRD.
	agent := ledgertest.Pod(r.name+"/agent", "agent")
	agent.UID, agent.Spec.NodeName, agent.Spec.ServiceAccountName, agent.Spec.Containers[0].Image = "", r.name, "bare", "topokeeper"
	agent.Labels = map[string]string{"app.kubernetes.io/name": "topokeeper", "app.kubernetes.io/component": "agent"}
	_, err = server.Core.Pods(r.name).Create(r.ctx, agent, metav1.CreateOptions{})
	must(t, err)
	r.awaitAnswer(1, []string{"doctor"}, "problem crd", "/bare may not list, watch nodes;", "create, update noderesourcetopologies", "its agent is Pending")

	must(t, server.InstallCRD(r.ctx))
	_, err = server.NRTs().Create(r.ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": "NodeResourceTopology", "metadata": map[string]any{"name": r.name}, "zones": []any{},
	}}, metav1.CreateOptions{FieldManager: "someone-else"})
	must(t, err)
	r.awaitAnswer(1, []string{"doctor"}, "ok crd", "last written by someone-else")
}
