package explain

import (
	"errors"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/fleet"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes/nodestest"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/workload"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

func answersOf(statuses ...*query.Status) (answers []nodes.Answer) {
	for _, status := range statuses {
		answers = append(answers, nodes.Answer{Node: status.Ledger.Node, Value: *status})
	}
	return answers
}

// answer returns the text and the exit status.
func answer(t *testing.T, answers []nodes.Answer, workloads ...workload.Workload) (string, error) {
	t.Helper()
	var text strings.Builder
	explanations := explain(fleet.Of(answers), workloads, false)
	if err := printAll(&text, &output.Format{}, explanations); err != nil {
		t.Fatal(err)
	}
	return text.String(), exitStatus(explanations)
}

func TestManyNodes(t *testing.T) {
	answers := append(answersOf(nodestest.Many()...), nodes.Answer{Node: "down-1", Err: errors.New("its agent is Pending")})
	pod := ledgertest.Pod("ml/new", "main cpu=8 memory=8Gi")
	for file, tc := range map[string]struct {
		count int
		want  error
	}{"one-pod.txt": {1, nil}, "ten-pods.txt": {10, nil}, "too-many-pods.txt": {50, output.Failed}} {
		got, status := answer(t, answers, workload.Workload{Pod: pod, Count: tc.count})
		if nodestest.Golden(t, "testdata/"+file, got); !errors.Is(status, tc.want) {
			t.Errorf("%d pods: %v, want %v", tc.count, status, tc.want)
		}
	}
}

func TestADeniedPodDoesNotLookHealthy(t *testing.T) {
	pod := ledgertest.Pod("ml/job", "main cpu=2 memory=1Gi")
	pod.Spec.NodeName, pod.Status.StartTime = "gpu-2", &pod.CreationTimestamp
	for _, others := range [][]*query.Status{nil, nodestest.Many()} {
		got, _ := answer(t, answersOf(append(others, nodestest.Samples["denied"]())...), workload.Workload{Pod: pod, Count: 1})
		if !strings.Contains(got, "denied by gpu-near-nic") {
			t.Errorf("the rule is not named in:\n%s", got)
		}
	}
}

// FuzzManifests checks that whatever is accepted as a pod gets an answer that can be printed.
func FuzzManifests(f *testing.F) {
	f.Add(`{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {initContainers: [{resources: {limits: {cpu: 9, memory: 1.1Gi}}}], containers: [{resources: {limits: {cpu: 3, memory: 99Gi, hugepages-0: 1, nvidia.com/gpu: 3}}}]}}`)
	f.Add(`{apiVersion: v1, kind: Pod, metadata: {name: "\e"}, spec: {resources: {limits: {cpu: 2}}, containers: [null, {name: "\e"}]}}`)
	f.Add(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: 2147483647, template: {spec: {containers: [{resources: {limits: {cpu: 1m, memory: 1}}}]}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		workloads, err := workload.FromFiles(t.Context(), nil, []string{"-"}, strings.NewReader(text), "default")
		if err != nil {
			return
		}
		for _, name := range []string{"gpu", "grouped", "troubled"} {
			if got, _ := answer(t, answersOf(nodestest.Samples[name]()), workloads...); got == "" || strings.Contains(got, "\x1b") {
				t.Errorf("printed %q", got)
			}
		}
	})
}
