package top

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/policies/input"
)

func TestTopFitsTheTerminal(t *testing.T) {
	report := query.LocalityReport{EBPF: query.Source{OK: true}, Zones: []query.ZoneUsage{{Name: "node-0"}, {Name: "node-1"}, {Name: "node-2"}, {Name: "node-3"}}}
	for i := range 50 {
		shares := map[string]float64{"node-3": 1}
		report.Containers = append(report.Containers, query.ContainerUsage{Name: "c", Locality: &input.Locality{CPU: shares, Memory: shares, Estimate: new(1 - float64(i)/100)}})
	}
	v := newView([]client.Answer[query.LocalityReport]{{Node: "a", Value: report}, {Node: "b", Err: errors.New("down\x1b[2J")}}, "")
	for width := 1; width < 120; width += 7 {
		for height := 1; height < 60; height += 4 {
			lines := v.screen(width, height)
			for _, line := range lines {
				if len(lines) > height || utf8.RuneCountInString(line) > width || strings.Contains(line, "\x1b") {
					t.Fatalf("on %dx%d:\n%q", width, height, lines)
				}
			}
		}
	}
	const want = `NODE  CONTAINER  LOCAL  CORES  CPU BY ZONE      MEMORY  MEMORY BY ZONE   MOVES
a     c          51%    -      ··· ··· ··· ███  -       ··· ··· ··· ███  -
a     c          52%    -      ··· ··· ··· ███  -       ··· ··· ··· ███  -
b: down\x1b[2J
2 of 50 containers, worst locality first; q quits`
	if got := strings.Join(v.screen(80, 5), "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestMissingHugepagesNameThePodThatHasThem(t *testing.T) {
	pages := query.Hugepages{Resource: "hugepages-2Mi", Missing: new(int64(8 << 20)), Unpinned: []string{"ml/burstable"}}
	report := query.LocalityReport{EBPF: query.Source{OK: true}, Zones: []query.ZoneUsage{{Name: "node-0", Hugepages: []query.Hugepages{pages}}}}
	got := newView([]client.Answer[query.LocalityReport]{{Node: "a", Value: report}}, "").notes()
	const want = "a: node-0 has 8Mi less of hugepages-2Mi free than the kubelet believes; it does not count those of ml/burstable, as it charges only Guaranteed pods to a zone"
	if !slices.Equal(got, []string{want}) {
		t.Errorf("the notes are %q", got)
	}
}
