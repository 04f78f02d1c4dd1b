package nrt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/topokeeper/topokeeper/nrt/internal/admit"
	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

// fitSteps bounds the search for a verdict, and again the two searches for remedies.
const fitSteps = 100_000

// fitter is one question: this pod on this node.
type fitter struct {
	ledger     *Ledger
	node       admit.Node
	pod        *corev1.Pod
	containers []admit.Container
	headroom   corev1.ResourceList
}

func newFitter(l *Ledger, pod *corev1.Pod, headroom corev1.ResourceList) *fitter {
	return &fitter{ledger: l, pod: pod, containers: l.containersUnder(pod, l.Kubelet.minor()), headroom: headroom}
}

// explain gives the verdict on f.node, with remedies if the pod does not fit.
func (f *fitter) explain() Fit {
	fit, result := f.judge()
	if fit.Verdict == DoesNotFit {
		fit.Resize = f.resize(result.Failure, &zoneset.Search{Steps: fitSteps / 2})
		fit.Move = f.move(result.Failure, &zoneset.Search{Steps: fitSteps / 2})
	}
	return fit
}

func (f *fitter) judgeOneVersion(search *zoneset.Search) (Fit, admit.Result) {
	fit := Fit{Node: f.ledger.Node, Verdict: CannotTell, Notes: f.notes()}
	result := f.node.Admit(f.containers, search)
	fraction, totals := f.fractionalBytes(), f.nodeShortages()
	switch {
	case result.Failure != nil:
		fit.Verdict, fit.Reason, fit.Why = DoesNotFit, kubeletReasons[result.Failure.Cause], f.why(result.Failure)
		fit.Shortages = f.shortages(result.Failure)
	case fraction != nil:
		fit.Verdict, fit.Reason = DoesNotFit, kubeletReasons[admit.NoMemory]
		fit.Why = fmt.Sprintf("the memory of container %s is not a whole number of bytes, which the memory manager refuses", f.containers[fraction[0].Container].Name)
	case totals != nil:
		name := totals[0].Resource
		fit.Verdict, fit.Reason, fit.Why = DoesNotFit, "OutOf"+name, "the node as a whole has too little "+name+" that no pod has requested"
		if _, has := f.headroom[corev1.ResourceName(name)]; !has && admit.IsExtended(name) {
			// The kubelet overlooks it, but the scheduler does not.
			fit.Reason, fit.Why = "", "the node has no "+name
		}
		fit.Shortages = totals
	default:
		if fit.Why = cmp.Or(result.Doubt, f.unknownResource()); fit.Why != "" {
			break
		}
		fit.Verdict = Fits
		for i, p := range result.Placements {
			pinned := slices.ContainsFunc(slices.Collect(maps.Values(f.containers[i].Wants)), func(n int64) bool { return n > 0 })
			fit.Placements = append(fit.Placements, Placement{f.containers[i].Name, pinned, f.zoneNames(p.Zones), p.Aligned && p.Zones != 0})
		}
	}
	if fit.Verdict != Fits {
		result.State = nil
	}
	return fit, result
}

var kubeletReasons = map[admit.Cause]string{
	admit.NoAffinity: "TopologyAffinityError",
	admit.PartCore:   "SMTAlignmentError",
	admit.NoCores:    "SMTAlignmentError",
	admit.Exhausted:  "UnexpectedAdmissionError",
	admit.NoMemory:   "UnexpectedAdmissionError",
}

func (f *fitter) zoneNames(zones zoneset.Set) []string {
	var names []string
	for z := range zones.All() {
		names = append(names, f.ledger.Zones[z].Name)
	}
	return names
}

func (f *fitter) unmodelled() string {
	if why := f.ledger.unmodelled(); why != "" {
		return why
	}
	if k := &f.ledger.Kubelet; admit.PodLevel(&f.pod.Spec) {
		switch {
		case k.gate(podLevelManagersGate, false):
			return "pod-level resources under the gate " + podLevelManagersGate + " are not modelled"
		case !f.node.Since(admit.PodLevelResources) && (k.gate(podLevelGate, false) || f.pod.Status.QOSClass == corev1.PodQOSGuaranteed && !admit.Guaranteed(&f.pod.Spec)):
			return "pod-level resources on a kubelet before 1.34 are not modelled"
		}
	}
	if option := f.ledger.Kubelet.unmodelledCPUOption(); option != "" && admit.Total(f.containers, admit.CPU) > 0 {
		return "the CPU manager option " + option + " is not modelled"
	}
	return ""
}

func (f *fitter) unknownResource() string {
	if f.headroom != nil {
		return ""
	}
	for _, name := range f.requestedNames() {
		if admit.IsExtended(name) && !f.ledger.offers(name) && !f.servedByDRA(name) {
			return fmt.Sprintf("no device plugin here has a healthy %s, though the node may offer it in another way", name)
		}
	}
	return ""
}

// requestedNames returns the resources of which some container asks for more than nothing, sorted.
func (f *fitter) requestedNames() []string {
	var names []string
	for _, c := range slices.Concat(f.pod.Spec.InitContainers, f.pod.Spec.Containers) {
		for name, q := range admit.Asked(c.Resources) {
			if !q.IsZero() {
				names = append(names, string(name))
			}
		}
	}
	return sortedSet(names)
}

// servedByDRA says that the scheduler turns a request into a claim, which is none of the kubelet's managers' business.
// It records that in the pod's status. A node that has the resource from a device plugin serves it from there.
func (f *fitter) servedByDRA(name string) bool {
	if strings.HasPrefix(name, deviceClassPrefix) {
		return true
	}
	status, left := f.pod.Status.ExtendedResourceClaimStatus, f.headroom[corev1.ResourceName(name)]
	return status != nil && left.Sign() <= 0 && !f.ledger.offers(name) &&
		slices.ContainsFunc(status.RequestMappings, func(m corev1.ContainerExtendedResourceRequest) bool { return m.ResourceName == name })
}

// deviceClassPrefix makes an extended resource of any DeviceClass's name.
const deviceClassPrefix = "deviceclass.resource.kubernetes.io/"

func (f *fitter) notes() []string {
	var notes []string
	k, spec := &f.ledger.Kubelet, &f.pod.Spec
	if why := k.whyUnpinned(f.pod, f.node.Minor); why != "" {
		notes = append(notes, why+", so its CPUs and memory are not pinned")
	} else {
		if !k.pinsCPUs() {
			notes = append(notes, "cpuManagerPolicy is none, so CPUs are not pinned")
		}
		for _, c := range f.containers {
			if k.pinsCPUs() && c.Wants[admit.CPU] == 0 {
				notes = append(notes, "container "+c.Name+" asks for a fraction of a CPU, so it runs in the shared pool")
			}
		}
		if !k.pinsMemory() {
			notes = append(notes, "memoryManagerPolicy is None, so memory is not pinned")
		}
	}
	if len(spec.ResourceClaims) > 0 {
		notes = append(notes, "the topology manager does not align the devices of resource claims, and they are not checked here")
	}
	for _, name := range f.requestedNames() {
		if f.servedByDRA(name) {
			notes = append(notes, name+" comes from DRA, so it is left to the scheduler, and the topology manager does not align it")
		}
	}
	return notes
}

// fractionalBytes rounds up the requests, such as 1.1Gi, that the memory manager cannot count.
func (f *fitter) fractionalBytes() []admit.Cut {
	var cuts []admit.Cut
	for i, c := range admit.Containers(&f.pod.Spec, func(name string, q resource.Quantity) (int64, bool) {
		return q.Value(), name == "memory" && q.CmpInt64(q.Value()) != 0
	}) {
		if bytes, ok := c.Wants["memory"]; ok && f.containers[i].Wants["memory"] > 0 {
			grain := f.node.Grain("memory")
			cuts = append(cuts, admit.Cut{Container: i, Resource: "memory", To: (bytes/grain + 1) * grain})
		}
	}
	return cuts
}

// nodeShortages compares all of the pod's requests with the headroom, in the kubelet's order.
func (f *fitter) nodeShortages() []Shortage {
	if f.headroom == nil {
		return nil
	}
	var shortages []Shortage
	requests := admit.Requests(&f.pod.Spec)
	first := []corev1.ResourceName{corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceMemory}
	rest := slices.DeleteFunc(slices.Sorted(maps.Keys(requests)), func(name corev1.ResourceName) bool { return slices.Contains(first, name) })
	for _, name := range append(first, rest...) {
		if !f.countsInTotals(name) {
			continue
		}
		free := f.headroom[name]
		if free.Sign() < 0 {
			free = resource.Quantity{}
		}
		if wanted := requests[name]; wanted.Cmp(free) > 0 {
			short := wanted.DeepCopy()
			short.Sub(free)
			shortages = append(shortages, Shortage{
				Resource: string(name), Wanted: wanted, Free: free, Short: short,
				Holders: f.holders(string(name), func(int) bool { return true }),
			})
		}
	}
	return shortages
}

func (f *fitter) countsInTotals(name corev1.ResourceName) bool {
	_, listed := f.headroom[name]
	return (listed || name != corev1.ResourceEphemeralStorage) && !f.servedByDRA(string(name))
}

func (f *fitter) why(failure *admit.Failure) string {
	subject := "the pod as a whole"
	if failure.Container >= 0 {
		subject = "container " + f.containers[failure.Container].Name
	}
	switch failure.Cause {
	case admit.PartCore:
		return fmt.Sprintf("%s asks for %d CPUs, and full-pcpus-only needs a multiple of %d", subject, failure.Wants[admit.CPU], f.node.ThreadsPerCore())
	case admit.NoCores:
		return "too few whole cores are free for " + subject + ", and full-pcpus-only is set"
	case admit.Exhausted:
		return fmt.Sprintf("the node as a whole has too little %s left for %s", slices.Collect(maps.Keys(failure.Wants))[0], subject)
	case admit.NoMemory:
		return "the memory manager finds no zones that it may use for " + subject
	}
	names := slices.SortedFunc(maps.Keys(failure.Widths), func(a, b string) int {
		return cmp.Or(failure.Widths[a]-failure.Widths[b], cmp.Compare(b, a))
	})
	for _, name := range names {
		if f.node.ZoneMissing(name, admit.AnyState) && failure.State.Size(name, f.node.All()) < max(1, failure.Wants[name]) {
			return fmt.Sprintf("no zone fits %s, as the plugin for %s puts devices on a NUMA node that does not exist", subject, name)
		}
	}
	narrow, wide := names[0], names[len(names)-1]
	least, most := failure.Widths[narrow], failure.Widths[wide]
	switch {
	case failure.State.Size(wide, f.node.All()) < failure.Wants[wide]:
		return fmt.Sprintf("no zone fits %s, which asks for more %s than all zones together can give", subject, wide)
	case most == 1:
		return "no zone fits " + subject
	case f.node.Policy == admit.SingleNode:
		return fmt.Sprintf("no zone fits %s, which asks for more %s than any zone has", subject, wide)
	case least != most:
		return fmt.Sprintf("%s needs %d zones for %s but %d for %s, and restricted admits only resources that need the same number", subject, most, wide, least, narrow)
	default:
		return fmt.Sprintf("no %d zones together fit %s", most, subject)
	}
}

func (f *fitter) shortages(failure *admit.Failure) []Shortage {
	var shortages []Shortage
	run, start := failure.State, f.node.Start(nil)
	zonal := failure.Cause == admit.NoAffinity || failure.Cause == admit.NoMemory
	for _, zones := range failure.Nearest() {
		for _, name := range slices.Sorted(maps.Keys(failure.Wants)) {
			wanted, free := failure.Wants[name], failure.Room(name, zones)
			s := Shortage{Resource: name, Wanted: Quantity(name, wanted), Free: Quantity(name, free), Short: Quantity(name, max(0, wanted-free))}
			if zonal {
				s.Zones, s.Obstacle = f.zoneNames(zones), f.obstacleIn(run, name, zones)
			}
			if wanted <= free && s.Obstacle == "" {
				continue
			}
			s.Holders = f.holders(name, func(z int) bool { return !zonal || z >= 0 && zones.Has(z) })
			if own := start.Room(name, zones) - run.Room(name, zones); own > 0 {
				s.Holders = slices.Insert(s.Holders, 0, Holder{f.pod.Namespace + "/" + f.pod.Name, Quantity(name, own)})
			}
			shortages = append(shortages, s)
		}
	}
	return shortages
}

func (f *fitter) obstacleIn(run *admit.Run, name string, zones zoneset.Set) string {
	list := func(zones zoneset.Set) string { return strings.Join(f.zoneNames(zones), "+") }
	if strays := run.Strays(name, zones); strays != 0 {
		return fmt.Sprintf("the %s that an init container had in %s must be reused", name, list(strays))
	}
	if name != "memory" {
		return ""
	}
	for z := range run.Barred(zones).All() {
		if group := run.Zones[z].Group; group.Len() > 1 {
			return fmt.Sprintf("%s holds memory that spans %s, and can serve only that group", f.ledger.Zones[z].Name, list(group))
		}
		return f.ledger.Zones[z].Name + " holds single-zone memory, and cannot join a multi-zone allocation"
	}
	return ""
}

func (f *fitter) holders(name string, in func(zone int) bool) []Holder {
	var holders []Holder
	for _, pod := range f.ledger.Pods {
		if held := f.ledger.heldBy(&pod, name, in); held > 0 {
			holders = append(holders, Holder{pod.Key(), Quantity(name, held)})
		}
	}
	slices.SortStableFunc(holders, func(a, b Holder) int { return b.Amount.Cmp(a.Amount) })
	return holders
}
