package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/placement"
)

// ByZone spells the Zones of an [nrt.Filling], as in "2 in node-0, 1 in node-1".
func ByZone(pods map[string]int) string {
	var parts []string
	for _, zones := range slices.SortedFunc(maps.Keys(pods), placement.CompareZones) {
		parts = append(parts, fmt.Sprintf("%d in %s", pods[zones], cmp.Or(zones, "any zone")))
	}
	return strings.Join(parts, ", ")
}

// Remarks collects notes on many nodes, so that each is printed once.
type Remarks struct {
	order []string
	nodes map[string][]string
}

// Add records notes on a node.
func (r *Remarks) Add(node string, notes ...string) {
	if r.nodes == nil {
		r.nodes = map[string][]string{}
	}
	for _, note := range notes {
		if r.nodes[note] == nil {
			r.order = append(r.order, note)
		}
		r.nodes[note] = append(r.nodes[note], node)
	}
}

// Lines returns the notes. One that is not about all of so many nodes starts with the names of its own.
func (r *Remarks) Lines(all int) []string {
	lines := slices.Clone(r.order)
	for i, note := range lines {
		if len(r.nodes[note]) < all {
			lines[i] = "on " + output.Some(r.nodes[note], 3) + ", " + note
		}
	}
	return lines
}
