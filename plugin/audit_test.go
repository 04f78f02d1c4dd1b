//go:build linux

package plugin

import (
	"testing"
	"time"

	"github.com/topokeeper/topokeeper/plugin/internal/containers"
)

func TestAuditStandsUntilItsCPUsChangeHands(t *testing.T) {
	start := time.Unix(1e9, 0)
	first := after(firstSnapshot("n", sparseMachine), start, map[string]int64{"db": 5})
	second := after(first, start.Add(time.Second), map[string]int64{"db": 5, "cache": 4})
	c := &containers.Container{}
	for name, tc := range map[string]struct {
		last audited
		now  *snapshot
		want bool
	}{
		"pinned, beside a new pod":             {audited{container: c, cpus: []int{5}, asOf: first.assignedAt}, second, true},
		"shared, and nothing changed":          {audited{container: c, cpus: []int{0, 1, 4}, asOf: first.assignedAt}, first, true},
		"shared, and one of its CPUs is taken": {audited{container: c, cpus: []int{0, 1, 4}, asOf: first.assignedAt}, second, false},
		"updated by the runtime":               {audited{container: &containers.Container{}, cpus: []int{5}, asOf: first.assignedAt}, first, false},
		"not settled then":                     {audited{container: c}, first, false},
		"never audited":                        {audited{}, first, false},
	} {
		if got := tc.last.stands(c, tc.now); got != tc.want {
			t.Errorf("%s: stands = %v, want %v", name, got, tc.want)
		}
	}
}
