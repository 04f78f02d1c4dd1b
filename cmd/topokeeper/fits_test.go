package main

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes/nodestest"
	"github.com/topokeeper/topokeeper/internal/ledgertest"
)

func TestExplain(t *testing.T) { nodeTranscripts(t, "explain") }

func TestExplainOnManyNodes(t *testing.T) {
	var answers []statusAnswer
	for _, status := range nodestest.Many() {
		answers = append(answers, statusAnswer{Node: status.Ledger.Node, Value: *status})
	}
	answers = append(answers, statusAnswer{Node: "down-1", Err: errors.New("its agent is Pending")})
	source := nodeSource{local: true}
	explanations := source.explain(t.Context(), []*corev1.Pod{ledgertest.Pod("ml/new", "main cpu=8 memory=8Gi")}, answers)
	var got strings.Builder
	if err := errors.Join(printExplanations(&got, explanations), explainStatus(explanations)); err != nil {
		t.Fatal(err)
	}
	nodestest.Golden(t, "testdata/fits.txt", got.String())
}

// FuzzManifestPods checks that whatever is accepted as a pod gets an answer that can be printed.
func FuzzManifestPods(f *testing.F) {
	f.Add(`{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {initContainers: [{resources: {limits: {cpu: 9, memory: 1.1Gi}}}], containers: [{resources: {limits: {cpu: 3, memory: 99Gi, hugepages-0: 1, nvidia.com/gpu: 3}}}]}}`)
	f.Add(`{apiVersion: v1, kind: Pod, metadata: {name: "\e"}, spec: {resources: {limits: {cpu: 2}}, containers: [null, {name: "\e"}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		pods, err := manifestPods([]string{"-"}, strings.NewReader(text), "default")
		if err != nil {
			return
		}
		for _, name := range []string{"gpu", "grouped", "troubled"} {
			var out strings.Builder
			source := nodeSource{local: true}
			err := printExplanations(&out, source.explain(t.Context(), pods, []statusAnswer{{Value: *nodestest.Samples[name]()}}))
			if err != nil || out.Len() == 0 || strings.Contains(out.String(), "\x1b") {
				t.Errorf("printed %q, %v", &out, err)
			}
		}
	})
}
