package topology

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/topokeeper/topokeeper/nrt"
)

func rows(all []node, wide bool) [][]string {
	rows := [][]string{{"NODE", "POLICY", "SCOPE", "ZONES", "FREE CPUS", "LARGEST POD IN ONE ZONE"}}
	if wide {
		rows[0] = append(rows[0], "CPU MANAGER", "MEMORY MANAGER", "KUBELET")
	}
	for _, n := range all {
		var free []string
		for _, zone := range n.Zones {
			if cpus := zone.Resources["cpu"]; cpus.Capacity > 0 && n.Kubelet.CPUPolicy == "static" {
				free = append(free, strconv.FormatInt(cpus.Available, 10))
			}
		}
		row := []string{
			n.Node, cmp.Or(n.Kubelet.TopologyPolicy, "unknown"), cmp.Or(n.Kubelet.TopologyScope, "-"), strconv.Itoa(len(n.Zones)),
			cmp.Or(strings.Join(free, "+"), "-"), roomiestZone(n),
		}
		if wide {
			row = append(row, cmp.Or(n.Kubelet.CPUPolicy, "-"), cmp.Or(n.Kubelet.MemoryPolicy, "-"), cmp.Or(n.Kubelet.Version, "-"))
		}
		rows = append(rows, row)
	}
	return rows
}

// roomiestZone describes the zone with the most devices left, then CPUs, then
// memory. One that has no CPU left to go with its devices comes last.
func roomiestZone(n node) string {
	zones := n.Largest
	rank := func(amounts map[string]int64) []int64 {
		var devices int64
		for name, amount := range amounts {
			if strings.Contains(name, "/") {
				devices += amount
			}
		}
		return []int64{min(1, amounts["cpu"]), devices, amounts["cpu"], amounts["memory"]}
	}
	best := 0
	for i := range zones {
		if slices.Compare(rank(zones[i]), rank(zones[best])) > 0 {
			best = i
		}
	}
	if len(zones) == 0 || len(zones[best]) == 0 {
		return "-"
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(zones[best])) {
		if amount := zones[best][name]; amount > 0 || !strings.HasPrefix(name, "hugepages-") {
			parts = append(parts, name+" "+nrt.Readable(nrt.Quantity(name, amount)))
		}
	}
	return fmt.Sprintf("%s (%s)", strings.Join(parts, ", "), n.Zones[best].Name)
}
