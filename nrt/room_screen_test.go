package nrt_test

import (
	"math/rand/v2"
	"testing"

	"github.com/topokeeper/topokeeper/nrt"
)

func TestARoomRulesOutNoPodThatFits(t *testing.T) {
	ruledOut := map[string]int{}
	for seed := range uint64(6000) {
		r := rand.New(rand.NewPCG(seed, 2))
		ledger, pod := oddNode(r, 1+r.IntN(4)), oddPod(r)
		if room := ledger.Room(); room.RulesOut(pod) {
			ruledOut[ledger.Kubelet.TopologyPolicy]++
			if fit, _ := room.Place(pod, nil); fit.Verdict == nrt.Fits {
				t.Fatalf("seed %d: the pod is ruled out, and fits: %+v", seed, fit)
			}
		}
	}
	if ruledOut["single-numa-node"] < 100 || ruledOut["restricted"] < 50 {
		t.Errorf("too few pods were ruled out to show anything: %v", ruledOut)
	}
}
