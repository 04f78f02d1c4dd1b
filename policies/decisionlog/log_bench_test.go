package decisionlog

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/topokeeper/topokeeper/policies/input"
)

// typicalDecision is a container's on a small node. A larger node's would leave a full store fewer rows to search.
func typicalDecision(i int, action input.Action) input.Decision {
	d := podDecision(uuid.NewString(), fmt.Sprintf("trainer-5d8f7c9b6-%05d", i/4), action)
	d.Input.Pod.Namespace, d.Input.Pod.UID = fmt.Sprint("team-", i/4%20), d.ID
	d.Input.Pod.Labels = map[string]string{"app.kubernetes.io/name": "trainer", "pod-template-hash": "5d8f7c9b6"}
	d.Input.Container = &input.Container{Name: "main", Image: "example.com/trainer:1.2.3", CPUs: []int{1, 2, 3}, CPUZones: []string{"node-0"}, MemoryZones: []string{"node-0"}}
	distances := map[string]int{"node-0": 10, "node-1": 21}
	d.Input.Node = &input.Node{
		Name: "gpu-1", Labels: map[string]string{"kubernetes.io/arch": "amd64", "kubernetes.io/hostname": "gpu-1", "kubernetes.io/os": "linux"},
		Zones: []input.Zone{{Name: "node-0", Distances: distances}, {Name: "node-1", Distances: distances}},
	}
	return d
}

// BenchmarkLogQuery asks a store that has reached the default bound. The filters that match nothing read every row.
func BenchmarkLogQuery(b *testing.B) {
	l := openTestLog(b, Options{Node: "gpu-1"})
	dir, first := l.options.Dir, ""
	for i := 0; i%1000 != 1 || i == 1 || len(loggedIDs(b, dir, Filter{ID: first})) > 0; i++ {
		d := typicalDecision(i, []input.Action{input.Allow, input.Warn, input.Allow}[i%3])
		if l.Record(b.Context(), d); i == 0 {
			first = d.ID
		}
		for i%1000 == 0 && l.others.bytes.Load() > 0 {
			time.Sleep(time.Millisecond)
		}
	}
	_ = l.Close()
	for _, tc := range []struct {
		name   string
		filter Filter
		want   int
	}{
		{"newest", Filter{}, 100},
		{"pod", Filter{Namespace: "team-0", Pod: "trainer-5d8f7c9b6-10000"}, 4},
		{"common rule in a namespace", Filter{Namespace: "team-3", Rule: "zones", Since: time.Now().Add(-time.Hour)}, 100},
		{"absent action", Filter{Action: input.Deny}, 0},
		{"absent rule", Filter{Rule: "other"}, 0},
		{"absent combination", Filter{Namespace: "team-3", At: "node", Rule: "zones", Action: input.Deny, Since: time.Now().Add(-time.Hour)}, 0},
		{"nothing since", Filter{Since: time.Now().Add(time.Hour)}, 0},
	} {
		b.Run(tc.name, func(b *testing.B) {
			tc.filter.Limit = 100
			for b.Loop() {
				if page, err := Read(b.Context(), dir, tc.filter); err != nil || len(page.Events) != tc.want {
					b.Fatalf("got %d events and %v, want %d", len(page.Events), err, tc.want)
				}
			}
			b.ReportMetric(float64(directoryBytes(b, dir)>>20), "store-MiB")
		})
	}
}

// BenchmarkLogDenial is the time that a denial waits for its commit, for a pod that is at its cap.
func BenchmarkLogDenial(b *testing.B) {
	l, d := openTestLog(b, Options{}), typicalDecision(0, input.Deny)
	for range 1000 {
		l.Record(b.Context(), d)
	}
	for b.Loop() {
		l.Record(b.Context(), d)
	}
}
