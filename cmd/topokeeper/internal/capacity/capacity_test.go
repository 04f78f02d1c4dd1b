package capacity

import (
	"os"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/fleet"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes/nodestest"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

func TestAPoolAsTheManualShowsIt(t *testing.T) {
	const gi = ledgertest.Gi
	var answers []nodes.Answer
	for _, node := range []ledgertest.Node{
		ledgertest.New("gpu-1", 2, 16, 4),
		// Three GPUs are free in each zone.
		ledgertest.New("gpu-2", 2, 16, 4).Hold("ml/a", 4, 8*gi, 1, 0).Hold("ml/b", 4, 8*gi, 1, 1),
		// One zone has the CPUs, and the other the GPUs.
		ledgertest.New("gpu-3", 2, 16, 4).Hold("ml/c", 26, 8*gi, 0, 0).Hold("ml/d", 4, 8*gi, 4, 1),
	} {
		answers = append(answers, nodes.Answer{Node: node.Node, Value: *nodestest.Running(node)})
	}
	f := fleet.Of(answers)
	f.NoTotals = nil
	f.Nodes[0].Headroom = ledgertest.Resources("pods=110", "cpu=62", "memory=128Gi", "nvidia.com/gpu=8")
	f.Nodes[1].Headroom = ledgertest.Resources("pods=108", "cpu=54", "memory=112Gi", "nvidia.com/gpu=6")
	f.Nodes[2].Headroom = ledgertest.Resources("pods=108", "cpu=32", "memory=112Gi", "nvidia.com/gpu=4")

	var got strings.Builder
	if err := count(f, ledgertest.Pod("ml/new", "main cpu=14 memory=16Gi nvidia.com/gpu=2")).print(&got, &output.Format{}); err != nil {
		t.Fatal(err)
	}
	nodestest.Golden(t, "testdata/pool.txt", got.String())
	if page, err := os.ReadFile("../../../../docs/capacity.md"); err != nil || !strings.Contains(string(page), got.String()) {
		t.Errorf("docs/capacity.md does not show this output (%v):\n%s", err, &got)
	}
}
