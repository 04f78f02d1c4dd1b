package nrt

import (
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/nrt/internal/admit"
	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// Filling is what becomes of copies of a pod that arrive on a node one after another.
type Filling struct {
	// Pods is how many the kubelet would admit.
	Pods int
	// Zones counts them by the zones that they would use, such as "node-0" or "node-0+node-1".
	// The key is empty for pods that are tied to no zone, or to no known one.
	Zones map[string]int
	// ByTotals is how many the headroom alone has room for, which is all that the stock scheduler checks. It is -1 without a headroom.
	ByTotals int
	// First is the verdict on the first copy, and Next the one on the copy after the last admitted. They have no remedies.
	First, Next Fit
	// Headroom is what the admitted copies leave of the headroom.
	Headroom corev1.ResourceList
}

// Fill admits up to limit copies of pod, and returns the Ledger in which they are one more pod.
// Where the kubelet is free to choose among CPUs or devices, it follows one of the choices.
func (l *Ledger) Fill(pod *corev1.Pod, headroom corev1.ResourceList, limit int) (Filling, *Ledger) {
	f := l.fitterFor(pod, headroom)
	before := f.node
	first, result := f.judge()
	filling := f.fill(first, result, limit)
	if filling.Pods == 0 {
		return filling, l
	}
	// Judging again names the copies among the holders.
	f.ledger = l.withPod(pod, before, f.node)
	filling.Next, _ = f.judge()
	return filling, f.ledger
}

// Fill is [Ledger.Fill] for a room.
func (r *Room) Fill(pod *corev1.Pod, headroom corev1.ResourceList, limit int) (Filling, *Room) {
	f, first, result := r.judge(pod, headroom)
	if f == nil {
		return Filling{ByTotals: -1, First: first, Next: first, Headroom: headroom}, r
	}
	filling, after := f.fill(first, result, limit), *r
	if filling.Pods > 0 {
		after.state.store(f.node)
	}
	return filling, &after
}

// fill goes on from the verdict on the first copy, and leaves f.node and f.headroom as the last one does.
func (f *fitter) fill(first Fit, result admit.Result, limit int) Filling {
	requests := admit.Requests(&f.pod.Spec)
	filling := Filling{Zones: map[string]int{}, ByTotals: f.countByTotals(requests), First: first, Next: first, Headroom: f.headroom}
	if filling.ByTotals >= 0 {
		limit = min(limit, filling.ByTotals)
	}
	if first.Verdict != Fits || limit <= 0 {
		return filling
	}
	if !slices.ContainsFunc(f.wanted(), func(name string) bool { return admit.Total(f.containers, name) > 0 }) {
		filling.Pods, filling.Zones[""] = limit, limit
	}
	for fits := true; fits && filling.Pods < limit; {
		var zones zoneset.Set
		for _, placed := range result.Placements {
			zones |= placed.Zones
		}
		filling.Pods++
		filling.Zones[strings.Join(f.zoneNames(zones), "+")]++
		f.node = result.State.Finish()
		if filling.Pods < limit {
			result, fits = f.admitUnderEveryVersion(&zoneset.Search{Steps: fitSteps})
		}
	}
	f.headroom = f.headroom.DeepCopy()
	for name, taken := range requests {
		if left, listed := f.headroom[name]; listed {
			taken.Mul(int64(filling.Pods))
			left.Sub(taken)
			f.headroom[name] = left
		}
	}
	filling.Headroom = f.headroom
	filling.Next, _ = f.judge()
	return filling
}

func (f *fitter) countByTotals(requests corev1.ResourceList) int {
	if f.headroom == nil {
		return -1
	}
	count := int64(math.MaxInt32)
	for name, wanted := range requests {
		if left := f.headroom[name]; wanted.Sign() > 0 && f.countsInTotals(name) {
			if name == corev1.ResourceCPU {
				count = min(count, left.MilliValue()/max(1, wanted.MilliValue()))
			} else {
				count = min(count, left.Value()/max(1, wanted.Value()))
			}
		}
	}
	return int(max(0, count))
}

// withPod returns the Ledger in which pod holds whatever is taken in after and was not in before.
// Both are in the order of [Ledger.admitNode].
func (l *Ledger) withPod(pod *corev1.Pod, before, after admit.Node) *Ledger {
	next := l.Without()
	take := func(position int, name string, amount int64) {
		a := next.Zones[position].Resources[name]
		a.Available -= amount
		next.Zones[position].Resources[name] = a
	}
	held := Container{Name: "copies"}
	for i, cpu := range l.cpus() {
		if thread := after.Threads[i]; thread.State != before.Threads[i].State {
			held.CPUs = append(held.CPUs, cpu)
			take(thread.Zone, cpuName, 1)
		}
	}
	for i, device := range l.Devices {
		if after.Devices[i].State != before.Devices[i].State {
			held.Devices = append(held.Devices, device)
			for _, position := range device.Zones {
				take(position, device.Resource, 1)
			}
		}
	}
	for position, zone := range after.Zones {
		group := slices.Collect(zone.Group.All())
		next.Zones[position].MemoryGroup = group
		for _, name := range slices.Sorted(maps.Keys(zone.Free)) {
			// A zone may join a group and give it no bytes.
			if bytes := before.Zones[position].Free[name] - zone.Free[name]; bytes > 0 || name == memoryName && zone.Group != before.Zones[position].Group {
				held.Memory = append(held.Memory, Block{Resource: name, Bytes: bytes, Zones: group})
				take(position, name, bytes)
			}
		}
	}
	added := Pod{Namespace: pod.Namespace, Name: pod.Name, UID: KubeletUID(pod), Containers: []Container{held}}
	i, _ := slices.BinarySearchFunc(next.Pods, added, comparePods)
	next.Pods = slices.Insert(next.Pods, i, added)
	return next
}
