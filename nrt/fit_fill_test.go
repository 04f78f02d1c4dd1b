package nrt_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

func TestFillAgreesWithPlacingOneByOne(t *testing.T) {
	several := 0
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 2))
		ledger, pod := oddNode(r, 1+r.IntN(4)), oddPod(r)
		var headroom corev1.ResourceList
		if r.IntN(2) == 0 {
			headroom = ledgertest.Resources(fmt.Sprint("pods=", r.IntN(9)), "cpu=20500m", "memory=200Gi", "nvidia.com/gpu=9")
		}
		room, left, want := ledger.Room(), headroom, 0
		next, after := room.Place(pod, left)
		for ; after != nil; next, after = room.Place(pod, left) {
			room, left = after, nrt.Headroom(left, []*corev1.Pod{pod})
			want++
		}
		several += min(1, want/2)

		byRoom, _ := ledger.Room().Fill(pod, headroom, 1000)
		byLedger, filled := ledger.Fill(pod, headroom, 1000)
		for source, got := range map[string]nrt.Filling{"room": byRoom, "ledger": byLedger} {
			if got.Pods != want || got.Next.Verdict != next.Verdict || got.Next.Why != next.Why || headroom != nil && got.ByTotals < want {
				t.Fatalf("seed %d: the %s takes %+v, want %d pods and then %q", seed, source, got, want, describeFit(next))
			}
		}
		if fit := filled.Fit(pod, byLedger.Headroom); fit.Verdict != next.Verdict {
			t.Fatalf("seed %d: the filled ledger says %q, want %q", seed, describeFit(fit), describeFit(next))
		}
		for position, zone := range filled.Without(pod.Namespace + "/" + pod.Name).Zones {
			if diff := cmp.Diff(ledger.Zones[position].Resources["cpu"], zone.Resources["cpu"]); diff != "" {
				t.Fatalf("seed %d: the copies do not hold what they took (-want +got):\n%s", seed, diff)
			}
		}
	}
	if several < 100 {
		t.Errorf("only %d nodes took several pods", several)
	}
}

func TestFillCountsPodsThatHoldNothingByTheTotals(t *testing.T) {
	filling, _ := ledgertest.New("n", 2, 4, 0).Fill(ledgertest.Pod("ml/web", "main cpu=300m"), ledgertest.Resources("pods=110", "cpu=2"), 1000)
	if filling.Pods != 6 || filling.ByTotals != 6 || filling.Next.Reason != "OutOfcpu" {
		t.Errorf("Fill = %+v, want 6 pods and then OutOfcpu", filling)
	}
}

func BenchmarkFill(b *testing.B) {
	room := roomOf(b, ledgertest.New("n", 2, 32, 8).Hold("ml/a", 10, ledgertest.Gi, 1, 0).Ledger)
	headroom := ledgertest.Resources("pods=110", "cpu=116", "memory=127Gi", "nvidia.com/gpu=15")
	for name, container := range map[string]string{"seven fit": "main cpu=8 memory=8Gi nvidia.com/gpu=2", "none fits": "main cpu=80 memory=8Gi"} {
		pod := ledgertest.Pod("ml/new", container)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				room.Fill(pod, headroom, 1000)
			}
		})
	}
}
