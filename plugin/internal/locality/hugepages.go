//go:build linux

package locality

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/nrt"
)

// hugepages sets the kernel's free hugepages in a zone against the kubelet's.
func (m *Monitor) hugepages(usage hardware.Usage, kernelID int) []query.Hugepages {
	var believed map[string]nrt.Amount
	// Only the static memory manager has a belief about zones.
	if ledger := m.options.Ledger(); ledger != nil && strings.EqualFold(ledger.Kubelet.MemoryPolicy, "Static") {
		if i := slices.IndexFunc(ledger.Zones, func(z nrt.Zone) bool { return z.KernelID == kernelID }); i >= 0 {
			believed = ledger.Zones[i].Resources
		}
	}
	var all []query.Hugepages
	for _, size := range slices.Sorted(maps.Keys(usage.Hugepages)) {
		pages := query.Hugepages{Resource: "hugepages-" + resource.NewQuantity(size, resource.BinarySI).String(), Free: usage.Hugepages[size].Free * size}
		if amount, ok := believed[pages.Resource]; ok {
			pages.Missing = new(max(0, amount.Available-pages.Free))
		}
		if pages.Missing != nil && *pages.Missing > 0 && m.options.Unpinned != nil {
			for _, pod := range m.options.Unpinned(pages.Resource) {
				if m.mayHoldHugepages(pod, size, kernelID) {
					pages.Unpinned = append(pages.Unpinned, pod)
				}
			}
		}
		all = append(all, pages)
	}
	return all
}

// mayHoldHugepages is true unless the cgroups of a pod's containers show that it has none in the zone.
func (m *Monitor) mayHoldHugepages(pod string, size int64, kernelID int) bool {
	namespace, name, _ := strings.Cut(pod, "/")
	measured := false
	for _, f := range m.followed {
		if f.Namespace == namespace && f.Pod == name {
			if bytes, err := f.cgroup.Hugepages(size); err != nil || bytes[kernelID] > 0 {
				return true
			}
			measured = true
		}
	}
	return !measured
}
