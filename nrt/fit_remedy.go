package nrt

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/nrt/internal/admit"
	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

const (
	// trialCost is charged to the search for each container of a trial, so that the number of trials is bounded too.
	trialCost = 100
	// promising is how many sets of zones are compared for the best resize.
	promising = 4
)

// try returns whether the pod fits, and if not, any failure of the kubelet's managers.
func (f *fitter) try(search *zoneset.Search) (bool, *admit.Failure) {
	search.Steps -= trialCost * len(f.containers)
	result, admitted := f.admitUnderEveryVersion(search)
	return admitted && f.fractionalBytes() == nil && f.nodeShortages() == nil, result.Failure
}

// resize shrinks the pod towards each set of zones that came close, and keeps the change that loses least.
func (f *fitter) resize(failure *admit.Failure, search *zoneset.Search) []Resize {
	targets := []zoneset.Set{0}
	if failure != nil {
		losses := map[zoneset.Set]float64{}
		for _, zones := range append(failure.Nearest(), failure.Singles()...) {
			if cuts, ok := failure.Cuts(f.containers, zones); ok {
				losses[zones] = f.lossOf(cuts)
			}
		}
		targets = slices.SortedFunc(maps.Keys(losses), func(a, b zoneset.Set) int { return cmp.Or(cmp.Compare(losses[a], losses[b]), cmp.Compare(a, b)) })
	}
	var best []Resize
	least := 0.0
	for i, zones := range targets {
		if i >= promising && best != nil {
			break
		}
		if smaller := f.shrink(zones, search); smaller != nil {
			if changes, loss := f.changesTo(smaller); best == nil || loss < least {
				best, least = changes, loss
			}
		}
	}
	return best
}

// shrink cuts the pod until it fits, aiming first at the given zones and then at whichever cost least.
func (f *fitter) shrink(first zoneset.Set, search *zoneset.Search) *fitter {
	now := f.cut(f.fractionalBytes())
	for round := 0; !search.Spent(); round++ {
		fits, failure := now.try(search)
		if fits {
			return now
		}
		var options [][]admit.Cut
		if failure == nil {
			options = now.cutsForNode()
		} else {
			targets := failure.Nearest()
			if round == 0 && first != 0 {
				targets = []zoneset.Set{first}
			}
			for _, zones := range targets {
				if cuts, ok := failure.Cuts(now.containers, zones); ok {
					options = append(options, cuts)
				}
			}
		}
		if len(options) == 0 || round > 4*len(f.containers) {
			break
		}
		now = now.cut(slices.MinFunc(options, func(a, b []admit.Cut) int { return cmp.Compare(now.lossOf(a), now.lossOf(b)) }))
	}
	return nil
}

// cutsForNode takes what the node's totals lack from the container that has most of it pinned.
func (f *fitter) cutsForNode() [][]admit.Cut {
	var cuts []admit.Cut
	for _, s := range f.nodeShortages() {
		grain := f.node.Grain(s.Resource)
		i := admit.Heaviest(f.containers, s.Resource, grain)
		to := (f.containers[i].Wants[s.Resource] - s.Short.Value()) / grain * grain
		if to <= 0 {
			return nil
		}
		cuts = append(cuts, admit.Cut{Container: i, Resource: s.Resource, To: to})
	}
	if cuts == nil {
		return nil
	}
	return [][]admit.Cut{cuts}
}

func (f *fitter) lossOf(cuts []admit.Cut) (loss float64) {
	for _, c := range cuts {
		from := f.containers[c.Container].Wants[c.Resource]
		loss += float64(max(from-c.To, c.To-from)) / float64(from)
	}
	return loss
}

// cut returns the same question about a pod with other requests.
func (f *fitter) cut(cuts []admit.Cut) *fitter {
	next := *f
	next.pod = &corev1.Pod{Spec: *f.pod.Spec.DeepCopy(), Status: f.pod.Status}
	for _, c := range cuts {
		containers, i := next.pod.Spec.InitContainers, c.Container
		if i >= len(containers) {
			containers, i = next.pod.Spec.Containers, i-len(containers)
		}
		name := corev1.ResourceName(c.Resource)
		for _, list := range []corev1.ResourceList{containers[i].Resources.Requests, containers[i].Resources.Limits} {
			if _, ok := list[name]; ok {
				list[name] = Quantity(c.Resource, c.To)
			}
		}
	}
	next.containers = f.ledger.containersUnder(next.pod, f.node.Minor)
	return &next
}

func (f *fitter) changesTo(other *fitter) (changes []Resize, loss float64) {
	specs := slices.Concat(f.pod.Spec.InitContainers, f.pod.Spec.Containers)
	for i, c := range f.containers {
		for _, name := range slices.Sorted(maps.Keys(c.Wants)) {
			if to := other.containers[i].Wants[name]; to != c.Wants[name] {
				changes = append(changes, Resize{c.Name, name, admit.Asked(specs[i].Resources)[corev1.ResourceName(name)], Quantity(name, to)})
				loss += f.lossOf([]admit.Cut{{Container: i, Resource: name, To: to}})
			}
		}
	}
	return changes, loss
}

// move looks for few pods, and small ones, whose leaving would let the pod in.
// None of them could stay, though with several a smaller set may exist.
func (f *fitter) move(failure *admit.Failure, search *zoneset.Search) []string {
	targets := []zoneset.Set{f.node.All()}
	if failure != nil {
		targets = append(failure.Nearest(), targets...)
	}
	var best []string
	for _, zones := range slices.Compact(targets) {
		if zones == f.node.All() && best != nil {
			break
		}
		pods := f.obstructing(zones)
		if len(pods) == 0 || !f.fitsWithout(pods, search) {
			continue
		}
		if i := slices.IndexFunc(pods, func(key string) bool { return f.fitsWithout([]string{key}, search) }); i >= 0 {
			pods = pods[i : i+1]
		}
		for i := 0; i < len(pods) && len(pods) > 1; i++ {
			if fewer := slices.Delete(slices.Clone(pods), i, i+1); f.fitsWithout(fewer, search) {
				pods = fewer
				i--
			}
		}
		if best == nil || len(pods) < len(best) || len(pods) == len(best) && f.weigh(pods...) < f.weigh(best...) {
			best = pods
		}
	}
	slices.Sort(best)
	return best
}

// obstructing returns the pods that hold something wanted in zones, smallest first.
func (f *fitter) obstructing(zones zoneset.Set) []string {
	weights := map[string]float64{}
	for _, name := range f.wanted() {
		for _, h := range f.holders(name, func(z int) bool { return z < 0 || zones.Has(z) }) {
			weights[h.Pod] = 0
		}
	}
	for key := range weights {
		weights[key] = f.weigh(key)
	}
	return slices.SortedFunc(maps.Keys(weights), func(a, b string) int { return cmp.Or(cmp.Compare(weights[a], weights[b]), cmp.Compare(a, b)) })
}

func (f *fitter) wanted() []string {
	var names []string
	for _, c := range f.containers {
		names = slices.AppendSeq(names, maps.Keys(c.Wants))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// weigh sizes pods by what they hold, as a share of what the new pod wants.
func (f *fitter) weigh(keys ...string) (weight float64) {
	for _, name := range f.wanted() {
		weight += float64(f.heldByAll(keys, name)) / float64(max(1, admit.Total(f.containers, name)))
	}
	return weight
}

func (f *fitter) heldByAll(keys []string, name string) (sum int64) {
	for _, pod := range f.ledger.Pods {
		if slices.Contains(keys, pod.Key()) {
			sum += f.ledger.heldBy(&pod, name, func(int) bool { return true })
		}
	}
	return sum
}

func (f *fitter) fitsWithout(keys []string, search *zoneset.Search) bool {
	if search.Spent() {
		return false
	}
	emptier := *f
	emptier.node, emptier.headroom = f.ledger.Without(keys...).admitNode(), f.headroom.DeepCopy()
	for name, left := range emptier.headroom {
		freed := f.heldByAll(keys, string(name))
		if name == corev1.ResourcePods {
			freed = int64(len(keys))
		}
		left.Add(Quantity(string(name), freed))
		emptier.headroom[name] = left
	}
	fits, _ := emptier.try(search)
	return fits
}
