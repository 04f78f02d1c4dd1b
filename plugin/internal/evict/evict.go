// Package evict ends the retries of a denied pod, which holds its CPUs and devices for as long as it exists.
//
// It has no timer. Only a fresh denial leads to an eviction, so a pod whose rule has been lifted is never evicted.
// An eviction that has to wait is considered again at the kubelet's next retry.
package evict

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
	"github.com/topokeeper/topokeeper/policies/input"
)

const (
	// minAttempts leaves time for a denial that rests on something the agent had yet to read.
	minAttempts = 3
	// A node asks for this many evictions at once, and for further ones this far apart.
	burst, gap = 3, 10 * time.Second
	// After an eviction, the pods of the same owner wait. The wait doubles from the first value to the second.
	firstWait, longestWait = time.Minute, time.Hour
	// retryWait is how long a pod waits after the API server has not evicted it.
	retryWait = 30 * time.Second
)

// The values of the metric's label.
const evicted, refused, failed = "evicted", "refused", "error"

// Options connect an [Evictor] to the cluster.
type Options struct {
	Evict func(context.Context, *corev1.Pod) error
	// Event posts a warning on a pod. It must not block.
	Event func(pod *corev1.Pod, reason, message string)
	// Log may be nil.
	Log     *decisionlog.Log
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Evictor decides when a denied pod goes. It is not safe for concurrent use.
type Evictor struct {
	o       Options
	results *prometheus.CounterVec
	limiter *rate.Limiter
	// holds is keyed by the UID of an owner whose pod was evicted, or of a pod that could not be.
	holds map[types.UID]hold
}

type hold struct {
	until time.Time
	wait  time.Duration
}

// New returns an Evictor that has evicted nothing.
func New(o Options) *Evictor {
	e := &Evictor{o: o, limiter: rate.NewLimiter(rate.Every(gap), burst), holds: map[types.UID]hold{}}
	e.results = promauto.With(o.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "topokeeper_evictions_total",
		Help: "Requests to evict a denied pod, by result: evicted, refused (as by a disruption budget) or error.",
	}, []string{"result"})
	for _, result := range []string{evicted, refused, failed} {
		e.results.WithLabelValues(result)
	}
	return e
}

// Consider takes a denial that has just happened, and evicts its pod if that is due.
func (e *Evictor) Consider(ctx context.Context, denial policies.Denial, pod *corev1.Pod, now time.Time) {
	if !denial.Evict || denial.Attempts < minAttempts || spared(pod) {
		return
	}
	// An owner starts afresh once it has needed no eviction for the longest wait.
	maps.DeleteFunc(e.holds, func(_ types.UID, h hold) bool { return now.Sub(h.until) > longestWait })
	owner := pod.UID
	if controller := metav1.GetControllerOf(pod); controller != nil {
		owner = controller.UID
	}
	if now.Before(e.holds[owner].until) || now.Before(e.holds[pod.UID].until) || !e.limiter.AllowN(now, 1) {
		return
	}

	err := e.o.Evict(ctx, pod)
	switch {
	case apierrors.IsNotFound(err), apierrors.IsConflict(err): // It has gone, or its name is another pod's.
	case err != nil:
		e.holds[pod.UID] = hold{until: now.Add(retryWait)}
		e.reportFailure(pod, err)
	default:
		wait := min(max(2*e.holds[owner].wait, firstWait), longestWait)
		e.holds[owner] = hold{now.Add(wait), wait}
		e.report(pod, denial)
	}
}

// spared is true of a pod that is leaving anyway, and of one that would come straight back to this node.
func spared(pod *corev1.Pod) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	controller := metav1.GetControllerOf(pod)
	return static || controller != nil && controller.Kind == "DaemonSet" || pod.DeletionTimestamp != nil || kube.Finished(pod)
}

func (e *Evictor) reportFailure(pod *corev1.Pod, err error) {
	result, message := failed, err.Error()
	if apierrors.IsTooManyRequests(err) {
		result = refused
	} else if apierrors.IsForbidden(err) {
		message += "; the agent needs create on pods/eviction, which the chart's agent.allowEviction grants"
	}
	e.results.WithLabelValues(result).Inc()
	e.o.Logger.Warn("a denied pod was not evicted", "pod", pod.Namespace+"/"+pod.Name, "error", message)
	e.o.Event(pod, "PolicyEvictionFailed", message)
}

func (e *Evictor) report(pod *corev1.Pod, denial policies.Denial) {
	var rules []string
	for _, finding := range denial.Findings {
		rules = append(rules, finding.Rule)
	}
	by := strings.Join(rules, ", ")
	e.results.WithLabelValues(evicted).Inc()
	e.o.Logger.Info("evicted a denied pod", "pod", pod.Namespace+"/"+pod.Name, "rules", by, "attempts", denial.Attempts)
	e.o.Event(pod, "PolicyEviction", "evicted because its container "+denial.Container+" is denied by "+by)
	if e.o.Log != nil {
		subject := input.Input{Pod: &input.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: denial.UID}, Container: &input.Container{Name: denial.Container}}
		// A message may quote a secret of the input, which only the denial's own event could erase.
		findings := slices.Clone(denial.Findings)
		for i := range findings {
			findings[i].Message = "evicted after repeated denials"
		}
		e.o.Log.Note(decisionlog.PathEvicted, "", pod.Namespace, pod.Name, subject, input.Result{Action: input.Deny, Findings: findings})
	}
}
