package audit

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/plugin/internal/snapshot"
	"github.com/topokeeper/topokeeper/policies/input"
)

func TestAnAuditIsValidUntilItsCPUsChangeHands(t *testing.T) {
	machine := hardware.Machine{Zones: []hardware.Zone{{CPUs: []int{0, 1, 4, 5}}}}
	pinned := func(name string, cpu int64) *podresources.PodResources {
		return &podresources.PodResources{Name: name, Containers: []*podresources.ContainerResources{{Name: "app", CpuIds: []int64{cpu}}}}
	}
	update := func(seconds int64, pods ...*podresources.PodResources) snapshot.Update {
		reading := &nrt.Reading{Machine: machine, Listed: pods}
		return snapshot.Update{Reading: reading, Ledger: nrt.Account(reading), AssignedAt: time.Unix(1e9+seconds, 0)}
	}
	first := snapshot.First(&nrt.Reading{Machine: machine}).Next(update(0, pinned("db", 5)))
	second := first.Next(update(1, pinned("db", 5), pinned("cache", 4)))
	c := &containers.Container{}
	for name, tc := range map[string]struct {
		last result
		now  *snapshot.Snapshot
		want bool
	}{
		"pinned, beside a new pod":             {result{container: c, cpus: []int{5}, asOf: first.AssignedAt}, second, true},
		"shared, and nothing changed":          {result{container: c, cpus: []int{0, 1, 4}, asOf: first.AssignedAt}, first, true},
		"shared, and one of its CPUs is taken": {result{container: c, cpus: []int{0, 1, 4}, asOf: first.AssignedAt}, second, false},
		"updated by the runtime":               {result{container: &containers.Container{}, cpus: []int{5}, asOf: first.AssignedAt}, first, false},
		"not settled then":                     {result{container: c}, first, false},
		"never audited":                        {result{}, first, false},
	} {
		if got := tc.last.stillValid(c, tc.now); got != tc.want {
			t.Errorf("%s: stillValid = %v, want %v", name, got, tc.want)
		}
	}
}

func TestCompareFindings(t *testing.T) {
	finding := func(rule, message string) input.Finding {
		return input.Finding{Rule: rule, Action: input.Warn, Message: message}
	}
	holding, appeared, cleared := compareFindings(
		[]input.Finding{finding("drifts", "80%"), finding("goes", ""), finding("errs", "")},
		input.Result{Findings: []input.Finding{finding("drifts", "81%"), finding("comes", "")}, Void: []input.Void{{Rule: "errs"}}})
	want := [][]input.Finding{{finding("drifts", "81%"), finding("comes", ""), finding("errs", "")}, {finding("comes", "")}, {finding("goes", "")}}
	if diff := cmp.Diff(want, [][]input.Finding{holding, appeared, cleared}); diff != "" {
		t.Errorf("holding, appeared, cleared (-want +got):\n%s", diff)
	}
}
