package rejected

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/topokeeper/topokeeper/nrt"
)

// arrival is when a pod came to the node. The kubelet admits pods in that order, one at a time.
type arrival struct {
	// pass is the call of Observe that first had the pod.
	pass int
	// version is the resource version of the binding. It is empty if the kubelet had written since.
	version string
}

func arrivalOf(pod *corev1.Pod, pass int) arrival {
	if pod.Status.StartTime != nil {
		return arrival{pass: pass}
	}
	return arrival{pass, pod.ResourceVersion}
}

// after is false where there is no telling, since of pods that arrive together the last is the one to find no room.
func (a arrival) after(other arrival) bool {
	byVersion, err := resourceversion.CompareResourceVersion(a.version, other.version)
	return a.pass > other.pass || a.pass == other.pass && err == nil && byVersion > 0
}

// explain finds the state in which the kubelet rejected a pod. The agent may never have read that very state,
// so it takes the nearest in which the pod fails as it did, without the pods that came later.
func (r *Recorder) explain(pod *corev1.Pod, moment time.Time) nrt.Fit {
	best := nrt.Fit{
		Node: r.states[0].ledger.Node, Verdict: nrt.CannotTell,
		Why: "no state of the node that the agent saw around that moment accounts for it",
	}
	// The order of arrival is no guide after a restart, and the kubelet sorts the pods that it gets in one batch by age.
	inOrder := !r.pods[nrt.KubeletUID(pod)].admitted
	for _, ledger := range append(r.candidates(pod, moment, inOrder), r.candidates(pod, moment, false)...) {
		switch fit := ledger.Fit(pod, nil); {
		case fit.Reason == pod.Status.Reason:
			return fit
		case fit.Verdict == nrt.CannotTell:
			best = fit
		}
	}
	return best
}

// candidates returns the states from around a moment, the likeliest first:
//
//  1. Those that list the pod, as the kubelet does while it decides.
//  2. Those that were read after the pod arrived, the earliest first.
//  3. Those from before, the latest first.
//
// Any in which an earlier pod is yet to be admitted comes after all of these.
func (r *Recorder) candidates(pod *corev1.Pod, moment time.Time, inOrder bool) []*nrt.Ledger {
	uid := nrt.KubeletUID(pod)
	arrived := r.pods[uid].arrival.pass
	var listing, since, before, unfinished []*nrt.Ledger
	// admittedLater has the pods that the states after the one at hand show as admitted.
	admittedLater := map[string]bool{}
	for i, s := range slices.Backward(r.states) {
		last := i == len(r.states)-1
		if s.since.After(moment.Add(lag)) || !last && r.states[i+1].since.Before(moment) {
			continue
		}
		ledger, admitted := r.asFoundBy(pod, s.ledger, inOrder), 0
		for _, p := range ledger.Pods {
			if !p.Admitting {
				admittedLater[p.Key()] = true
				admitted++
			}
		}
		switch {
		case admitted < len(admittedLater):
			unfinished = append(unfinished, ledger)
		case slices.ContainsFunc(s.ledger.Pods, func(p nrt.Pod) bool { return p.UID == uid }):
			listing = slices.Insert(listing, 0, ledger)
		case last || r.states[i+1].pass > arrived:
			since = slices.Insert(since, 0, ledger)
		default:
			before = append(before, ledger)
		}
	}
	return slices.Concat(listing, since, before, unfinished)
}

// asFoundBy leaves out the pod itself and other rejected ones, since what they were given before they
// failed is free again for the next. With inOrder, it also leaves out the pods that arrived after it.
func (r *Recorder) asFoundBy(pod *corev1.Pod, ledger *nrt.Ledger, inOrder bool) *nrt.Ledger {
	subject := r.pods[nrt.KubeletUID(pod)]
	var gone []string
	for _, p := range ledger.Pods {
		other := r.pods[p.UID]
		if other.turnedAway || inOrder && other.arrival.after(subject.arrival) || p.UID == "" && p.Namespace == pod.Namespace && p.Name == pod.Name {
			gone = append(gone, p.Key())
		}
	}
	return ledger.Without(gone...)
}
