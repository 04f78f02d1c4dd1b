package nrt

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/topokeeper/topokeeper/nrt/internal/admit"
	"github.com/topokeeper/topokeeper/nrt/internal/zoneset"
)

const (
	podLevelGate         = "PodLevelResources"
	podLevelManagersGate = "PodLevelResourceManagers"
	emptyResourcesGate   = "PodLevelResourcesFixKubeletQOSClass"
)

// modelledGates are all the feature gates that a verdict depends on.
var modelledGates = []string{podLevelGate, podLevelManagersGate, emptyResourcesGate}

// minor returns the kubelet's minor version, or 0 if that is unknown.
func (k *Kubelet) minor() int {
	v, err := version.ParseGeneric(k.Version)
	if err != nil || v.Major() != 1 {
		return 0
	}
	return int(v.Minor())
}

// gate says whether a feature gate is on. The configuration lists only the gates that were set.
func (k *Kubelet) gate(name string, byDefault bool) bool {
	if on, set := k.FeatureGates[name]; set {
		return on
	}
	return byDefault
}

// whyUnpinned says why the CPU and memory managers of a version would skip a pod, or returns "".
func (k *Kubelet) whyUnpinned(pod *corev1.Pod, minor int) string {
	minor = cmp.Or(minor, admit.AssumedMinor)
	podLevel := pod.Spec.Resources != nil && k.gate(podLevelGate, minor >= admit.PodLevelResources)
	// The kubelet takes the class from the status, and works it out only for a pod that has none.
	class := pod.Status.QOSClass
	switch {
	case podLevel && admit.PodLevel(&pod.Spec):
		return "the pod sets pod-level resources"
	case class == corev1.PodQOSGuaranteed:
		return ""
	case !admit.Guaranteed(&pod.Spec):
		return "the pod is not Guaranteed"
	case pod.Spec.Resources != nil && class == corev1.PodQOSBestEffort,
		class == "" && podLevel && !k.gate(emptyResourcesGate, minor >= admit.IgnoresEmptyResources):
		return "an empty spec.resources makes the pod BestEffort"
	case class != "":
		return "the pod is not Guaranteed"
	default:
		return ""
	}
}

// otherVersions returns the same question under each other set of rules, if the kubelet's version is unknown.
func (f *fitter) otherVersions() []*fitter {
	if f.node.Minor != 0 {
		return nil
	}
	var others []*fitter
	for _, minor := range admit.OtherMinors {
		other := *f
		other.node.Minor, other.containers = minor, f.ledger.containersUnder(f.pod, minor)
		others = append(others, &other)
	}
	return others
}

// admitUnderEveryVersion returns the managers' result, and whether every version that the kubelet may have admits the pod.
func (f *fitter) admitUnderEveryVersion(search *zoneset.Search) (admit.Result, bool) {
	result := f.node.Admit(f.containers, search)
	return result, result.Fits() && !slices.ContainsFunc(f.otherVersions(), func(other *fitter) bool { return !other.node.Admit(other.containers, search).Fits() })
}

// judge gives the verdict on f.node, without remedies. Where the kubelet's
// version is unknown, it claims only what holds for every version.
func (f *fitter) judge() (Fit, admit.Result) {
	if why := f.unmodelled(); why != "" {
		return Fit{Node: f.ledger.Node, Verdict: CannotTell, Why: why}, admit.Result{}
	}
	fit, result := f.judgeOneVersion(&zoneset.Search{Steps: fitSteps})
	samePlacements := true
	for _, other := range f.otherVersions() {
		theirs, _ := other.judgeOneVersion(&zoneset.Search{Steps: fitSteps})
		if fit.Verdict != CannotTell && theirs.Verdict != fit.Verdict {
			return Fit{Node: fit.Node, Verdict: CannotTell, Why: "kubelet versions differ on this pod, and this node's version is unknown"}, admit.Result{}
		}
		for i, placed := range theirs.Placements[:min(len(theirs.Placements), len(fit.Placements))] {
			if ours := &fit.Placements[i]; !slices.Equal(ours.Zones, placed.Zones) || ours.Aligned != placed.Aligned {
				ours.Zones, ours.Aligned, samePlacements = nil, false, false
			}
		}
	}
	if !samePlacements {
		fit.Notes = append(fit.Notes, "kubelet versions place this pod differently, and this node's version is unknown")
	}
	return fit, result
}
