package capacity

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/fleet"
	"github.com/topokeeper/topokeeper/nrt"
)

// strand is a number of CPUs or devices that stay free once no more pods fit.
type strand struct {
	Resource string `json:"resource"`
	Amount   int64  `json:"amount"`
	// By has the resources that run out beside it. It is the resource itself where what is left is too little for a pod.
	By []string `json:"by"`
}

// stranded takes the node once it is full, and the verdict on one more pod.
func stranded(n fleet.Node, pod *corev1.Pod, next nrt.Fit, totalsKnown bool) []strand {
	var strands []strand
	free := freeOn(n, pod, totalsKnown)
	for _, name := range slices.Sorted(maps.Keys(free)) {
		if free[name] > 0 {
			strands = append(strands, strand{name, free[name], culprits(name, next.Shortages)})
		}
	}
	return strands
}

// freeOn counts the free CPUs, the free devices that have zones, and those without that the pod asks for.
func freeOn(n fleet.Node, pod *corev1.Pod, totalsKnown bool) map[string]int64 {
	free, ledger := map[string]int64{}, n.Ledger()
	for _, zone := range ledger.Zones {
		for name, amount := range zone.Resources {
			if isDevice(name) || name == "cpu" && ledger.Kubelet.CPUPolicy == "static" {
				free[name] += amount.Available
			}
		}
	}
	for name, quantity := range n.Headroom {
		left := quantity.MilliValue() / 1000
		if inZones, zoned := free[string(name)]; zoned {
			free[string(name)] = min(inZones, left)
		} else if totalsKnown && (name == corev1.ResourceCPU || isDevice(string(name)) && fleet.AsksFor(pod, name)) {
			free[string(name)] = left
		}
	}
	return free
}

func isDevice(name string) bool { return strings.Contains(name, "/") }

// culprits returns what has run out altogether, and what is short in the zones that have enough of a resource.
// Where there is neither, it returns the resource itself.
func culprits(name string, shortages []nrt.Shortage) []string {
	var others []string
	for _, s := range shortages {
		alsoShort := slices.ContainsFunc(shortages, func(own nrt.Shortage) bool { return own.Resource == name && slices.Equal(own.Zones, s.Zones) })
		if !alsoShort || s.Resource != name && s.Free.IsZero() {
			others = append(others, s.Resource)
		}
	}
	if others == nil {
		return []string{name}
	}
	slices.Sort(others)
	return slices.Compact(others)
}

// addStrands sums the amounts that have the same resource and cause, in order of those.
func addStrands(sums, more []strand) []strand {
	for _, s := range more {
		i, found := slices.BinarySearchFunc(sums, s, func(a, b strand) int {
			return slices.Compare(append([]string{a.Resource}, a.By...), append([]string{b.Resource}, b.By...))
		})
		if found {
			sums[i].Amount += s.Amount
		} else {
			sums = slices.Insert(sums, i, s)
		}
	}
	return sums
}
