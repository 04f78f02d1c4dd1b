package nrt

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// The agent hands the same sources to one reading after another, while others still read the earlier ledgers.
func TestALedgerDependsOnlyOnItsReading(t *testing.T) {
	shared := 0
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := idleReading()
		r.Checkpoints = Checkpoints{CPUs: map[string]map[string][]int{}, Memory: map[string]map[string][]Block{}, Devices: map[string]map[string][]Device{}}
		var accountant Accountant
		var last *Ledger
		lastText := []byte("null")
		for step := range 100 {
			changeOnePart(random, r)
			positions := accountant.positions
			got, want := accountant.Account(r), Account(r)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("seed %d, step %d (-Account +Accountant):\n%s", seed, step, diff)
			}
			if text, _ := json.Marshal(last); !bytes.Equal(text, lastText) {
				t.Fatalf("seed %d, step %d: the last ledger changed from\n%s\nto\n%s", seed, step, lastText, text)
			}
			if got != last && cmp.Equal(got, last) && maps.Equal(positions, accountant.positions) {
				t.Fatalf("seed %d, step %d: an unchanged ledger has a new address", seed, step)
			}
			if last != nil && got != last && len(last.Pods) > 0 && len(got.Pods) > 0 && &last.Pods[0].Containers[0] == &got.Pods[0].Containers[0] {
				shared++
			}
			last = got
			lastText, _ = json.Marshal(last)
		}
	}
	if shared < 50 {
		t.Errorf("only %d ledgers shared a pod with the one before", shared)
	}
}

func changeOnePart(random *rand.Rand, r *Reading) {
	i := random.IntN(3)
	name, cpu, zone := fmt.Sprint(i), 1+2*i+random.IntN(5)/4, 8*random.IntN(2)
	container := []string{"app", "app", "init"}[random.IntN(3)]
	unlist := func() {
		r.Listed = slices.DeleteFunc(slices.Clone(r.Listed), func(p *podresources.PodResources) bool { return p.GetName() == name })
	}
	switch random.IntN(15) {
	case 0, 1:
		unlist()
		r.list(name, holding(cpu))
	case 2:
		unlist()
		r.list(name, holding(cpu, bytesOn(10, int64(zone)), nicOn("a", 0)))
	case 3:
		unlist()
	case 4, 5:
		r.bind(name, corev1.PodRunning, "cpu=1")
	case 6:
		r.bind(name, []corev1.PodPhase{corev1.PodPending, corev1.PodFailed}[random.IntN(2)], "cpu=1")
	case 7:
		delete(r.Pods, "ns/"+name)
	case 8, 9:
		r.Checkpoints.CPUs[name] = map[string][]int{"app": {cpu}, container: {cpu}}
	case 10:
		r.Checkpoints.Memory[name] = map[string][]Block{container: {{Resource: "memory", Bytes: random.Int64N(20), Zones: []int{zone}}}}
	case 11:
		clear(r.Checkpoints.Devices)
		if random.IntN(2) == 0 {
			r.Checkpoints.Devices[name] = map[string][]Device{container: {{Resource: nic, ID: "c", Zones: []int{8}}}}
		}
	case 12:
		r.Allocatable = idleReading().Allocatable
		r.Allocatable.Devices = r.Allocatable.Devices[random.IntN(2):]
	case 13:
		r.Machine = idleReading().Machine
		r.Machine.Zones[1].KernelID += random.IntN(4) / 3
	case 14:
		r.ClaimedCPUs = nil
		if random.IntN(2) == 0 {
			r.ClaimedCPUs = map[string]map[string][]int{name: {"claiming": {cpu}}}
		}
	}
}
