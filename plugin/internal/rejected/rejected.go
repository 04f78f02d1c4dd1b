// Package rejected explains why the kubelet turned a pod away, from the state
// that the node was in then. Such a pod never reaches the runtime, and its
// status may reach the API server only after the node has changed.
package rejected

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/internal/fittext"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies"
)

const (
	// At most this many states are kept, each until it has been out of date for maxAge.
	maxStates = 32
	maxAge    = 2 * time.Minute
	// lag is how long after a rejection a state may first show what caused it.
	lag = 15 * time.Second
)

// Options says where explanations go. Any field may be nil.
type Options struct {
	// Event posts a warning on a pod. It must not block.
	Event   func(pod *corev1.Pod, reason, message string)
	Log     *policies.Log
	Metrics prometheus.Registerer
}

// Recorder explains each rejected pod once. It is not safe for concurrent use.
type Recorder struct {
	options  Options
	rejected *prometheus.CounterVec
	started  time.Time
	states   []state
	// pods is keyed by the kubelet's UID. passes counts the calls of Observe.
	pods   map[string]seenPod
	passes int
}

type state struct {
	since time.Time
	// pass is the call of Observe that brought it.
	pass   int
	ledger *nrt.Ledger
}

// seenPod is what is remembered of a pod while the API server has it.
type seenPod struct {
	arrival arrival
	// turnedAway is any rejection, also for the node's totals, and explained one that is ours to explain.
	admitted, turnedAway, explained bool
}

// New returns a Recorder that has seen nothing.
func New(o Options) *Recorder {
	r := &Recorder{options: o, rejected: promauto.With(o.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "topokeeper_rejected_pods_total",
		Help: "Pods that the kubelet's topology, CPU, memory or device manager turned away.",
	}, []string{"reason"})}
	for _, reason := range []string{topologyError, smtError, allocationError} {
		r.rejected.WithLabelValues(reason)
	}
	return r
}

// Observe takes each new ledger, with the node's pods as the API server has them.
// It keeps many, so they should come from one [nrt.Accountant], whose ledgers share what is unchanged.
func (r *Recorder) Observe(ledger *nrt.Ledger, pods []*corev1.Pod) {
	now := time.Now()
	r.passes++
	r.remember(ledger, now)
	before := r.pods
	r.pods = make(map[string]seenPod, len(pods))
	for _, pod := range pods {
		seen, known := before[nrt.KubeletUID(pod)]
		if !known {
			seen.arrival = arrivalOf(pod, r.passes)
		}
		seen.explained = isRejection(pod)
		seen.turnedAway = seen.explained || pod.Status.Phase == corev1.PodFailed && strings.HasPrefix(pod.Status.Reason, "OutOf")
		seen.admitted = seen.admitted || pod.Status.StartTime != nil && !seen.turnedAway
		r.pods[nrt.KubeletUID(pod)] = seen
	}
	for _, pod := range pods {
		seen := r.pods[nrt.KubeletUID(pod)]
		if !seen.explained || before[nrt.KubeletUID(pod)].explained {
			continue
		}
		// The kubelet stamps a pod as it rejects it, unless it had admitted it before it restarted.
		moment := now
		if !seen.admitted && pod.Status.StartTime != nil {
			moment = pod.Status.StartTime.Time
		}
		if !moment.Before(r.started.Truncate(time.Second)) {
			r.record(pod, r.explain(pod, moment))
		}
	}
	for len(r.states) > maxStates || len(r.states) > 1 && now.Sub(r.states[1].since) > maxAge {
		r.states = slices.Delete(r.states, 0, 1)
	}
}

func (r *Recorder) remember(ledger *nrt.Ledger, now time.Time) {
	if len(r.states) == 0 {
		r.started = now
	} else if r.states[len(r.states)-1].ledger == ledger {
		return
	}
	r.states = append(r.states, state{now, r.passes, ledger})
}

// The kubelet's reasons.
const (
	topologyError   = "TopologyAffinityError"
	smtError        = "SMTAlignmentError"
	allocationError = "UnexpectedAdmissionError"
)

func isRejection(pod *corev1.Pod) bool {
	switch says := func(text string) bool { return strings.Contains(pod.Status.Message, text) }; {
	case pod.Status.Phase != corev1.PodFailed:
		return false
	case pod.Status.Reason == allocationError:
		// The same reason covers a device plugin that fails, which is no matter of room.
		return says("[memorymanager]") || says("not enough cpus") || says("number of devices unavailable")
	default:
		return pod.Status.Reason == topologyError || pod.Status.Reason == smtError
	}
}

// subject is the input of the decision log's event. It has nothing of a container that could be secret.
type subject struct {
	Namespace string                                 `json:"namespace"`
	Name      string                                 `json:"name"`
	UID       types.UID                              `json:"uid"`
	Reason    string                                 `json:"reason"`
	Message   string                                 `json:"message"`
	Resources map[string]corev1.ResourceRequirements `json:"resources"`
}

type outcome struct {
	nrt.Fit
	Message string `json:"message"`
}

func (r *Recorder) record(pod *corev1.Pod, fit nrt.Fit) {
	r.rejected.WithLabelValues(pod.Status.Reason).Inc()
	text := fittext.Sentence(fit, pod.Namespace)
	if r.options.Event != nil {
		r.options.Event(pod, "NUMARejection", text)
	}
	if r.options.Log != nil {
		s := subject{pod.Namespace, pod.Name, pod.UID, pod.Status.Reason, pod.Status.Message, map[string]corev1.ResourceRequirements{}}
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			s.Resources[c.Name] = c.Resources
		}
		r.options.Log.Note(policies.PathRejected, "", pod.Namespace, pod.Name, map[string]any{"pod": s}, outcome{fit, text})
	}
}
