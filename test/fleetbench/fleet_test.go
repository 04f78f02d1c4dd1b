// Package fleetbench times the commands that answer for a whole cluster, against a stand-in API server.
//
//	go test -run '^$' -bench . -benchtime 3x ./test/fleetbench
package fleetbench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/test/ledgertest"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/standin"
)

var nodeCount = flag.Int("nodes", 5000, "the number of nodes, each with 128 CPUs and 8 GPUs in two zones")

const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: infer}, spec: {replicas: 1000,
  template: {spec: {containers: [{name: main, resources: {limits: {cpu: %d, memory: 32Gi, nvidia.com/gpu: 2}}}]}}}}`

// The cluster has Nodes and rooms, and no Pods: adding up those takes as long as the API server needs to list them.
func BenchmarkFleet(b *testing.B) {
	binary, err := process.Build(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	server, err := standin.Start(b.TempDir(), false)
	if err != nil {
		b.Fatal(err)
	}
	defer server.Close()
	random := rand.New(rand.NewPCG(1, 0))
	for i := range *nodeCount {
		node := ledgertest.New(fmt.Sprintf("node-%04d", i), 2, 32, 4)
		for pod := range 2 + random.IntN(5) {
			node.Hold(fmt.Sprint("ml/pod-", pod), 2+2*random.IntN(8), 4*ledgertest.Gi, random.IntN(2), pod%2)
		}
		object, _ := nrt.Build(&nrt.Reading{}, node.Ledger, nrt.Terms{})
		server.Put(object)
		server.Put(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: node.Node},
			Status:     corev1.NodeStatus{Allocatable: ledgertest.Resources("cpu=126", "memory=128Gi", "pods=110", ledgertest.GPU+"=8")},
		})
	}

	for _, tc := range []struct{ name, args, stdin, want string }{
		{"capacity", "capacity --request cpu=8,memory=32Gi,nvidia.com/gpu=2", "", "more such pods fit"},
		{"explain", "explain -f -", fmt.Sprintf(deployment, 8), "1000 of 1000 pods fit"},
		{"explain, with a remedy for every node", "explain -f -", fmt.Sprintf(deployment, 64), "0 of 1000 pods fit"},
		{"topology", "topology", "", "LARGEST POD"},
	} {
		b.Run(tc.name, func(b *testing.B) {
			var cpu time.Duration
			for b.Loop() {
				cmd := process.Command(binary, "", append(strings.Fields(tc.args), "--kubeconfig="+server.Kubeconfig)...)
				cmd.Stdin = strings.NewReader(tc.stdin)
				out, err := cmd.CombinedOutput()
				if text := string(out); !strings.Contains(text, tc.want) || strings.Count(text, "\nnode-") != *nodeCount {
					b.Fatalf("%v; want a row for each node and %q, got:\n%.1000s", err, tc.want, text)
				}
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
		})
	}
}
