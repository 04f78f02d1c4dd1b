package guard

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/topokeeper/topokeeper/internal/admission"
	"github.com/topokeeper/topokeeper/policies/input"
)

// maxFetches bounds the pods that are held whole at one time. Each may take 1.5 MB before it is decoded.
const maxFetches = 16

// The outcomes of a request, beside the causes of a refusal.
const (
	outcomeAllowed   = "allowed"
	outcomeForwarded = "forwarded"
	outcomeInvalid   = "invalid"
)

// Handler serves /bind.
func (g *Guard) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /bind", func(w http.ResponseWriter, r *http.Request) {
		r = r.WithContext(context.WithoutCancel(r.Context())) // The binding goes ahead if the API server hangs up, so it must still be reserved.
		timing, outcome := timingOf(r, time.Now()), outcomeInvalid
		// Read answers a bad request itself.
		_ = g.reviews.Read(w, r, func(request *admissionv1.AdmissionRequest) { outcome = g.serve(w, r, request, timing) })
		g.metrics.duration.WithLabelValues(outcome).Observe(time.Since(timing.start).Seconds())
	})
	return mux
}

func (g *Guard) serve(w http.ResponseWriter, r *http.Request, request *admissionv1.AdmissionRequest, t timing) (outcome string) {
	var object corev1.Binding
	if request.Operation != admissionv1.Create || request.Kind.Kind != "Binding" ||
		request.Namespace == metav1.NamespaceSystem || request.Namespace == g.options.Namespace {
		admission.Write(w, request.UID, &admissionv1.AdmissionResponse{Allowed: true})
		return outcomeAllowed
	}
	if err := json.Unmarshal(request.Object.Raw, &object); err != nil {
		http.Error(w, "the request's object is not a Binding: "+err.Error(), http.StatusBadRequest)
		return outcomeInvalid
	}
	decides, inherited := g.lease.decides(t.start)
	margin := decideMargin
	if !decides {
		if r.Header.Get(forwardedHeader) != "" {
			http.Error(w, "this replica does not hold the Lease", http.StatusServiceUnavailable)
			return outcomeInvalid
		}
		switch response, err := g.forwarder.forward(r.Context(), request, t); {
		case err == nil:
			admission.Write(w, request.UID, response)
			return outcomeForwarded
		case errors.Is(err, errLostWhileHeld):
			g.refuseAsBusy(w, request)
			return causeBusy
		}
		margin = answerMargin
	}
	ctx, cancel := context.WithDeadline(r.Context(), t.before(margin))
	defer cancel()
	response, outcome := &admissionv1.AdmissionResponse{Allowed: true}, outcomeAllowed
	if b := g.bindingOf(ctx, request, &object); b != nil {
		if b.inherited = inherited; r.Header.Get(forwardedHeader) != "" {
			b.onHold = sync.OnceFunc(func() { w.WriteHeader(statusHeld) })
		}
		response, outcome = g.answer(ctx, b, decides, t)
	}
	admission.Write(w, request.UID, response)
	return outcome
}

// refuseAsBusy lets the deciding replica's last word stand. A refusal costs one retry, where consent could cost the pod.
// No time is left to commit it to the decision log.
func (g *Guard) refuseAsBusy(w http.ResponseWriter, request *admissionv1.AdmissionRequest) {
	busy := input.Finding{Rule: input.GuardBusy, Action: input.Deny, Message: "the node is busy, and the wait for it has run out. The scheduler will try again."}
	admission.Write(w, request.UID, admission.Response(input.Result{Action: input.Deny, Findings: []input.Finding{busy}}))
	if request.DryRun == nil || !*request.DryRun {
		g.metrics.refusals.WithLabelValues(causeBusy, g.options.Mode).Inc()
	}
}

// bindingOf finds the pod, which a Binding only names. It returns nil if there is none to judge.
func (g *Guard) bindingOf(ctx context.Context, request *admissionv1.AdmissionRequest, object *corev1.Binding) *binding {
	b := &binding{node: object.Target.Name, dryRun: request.DryRun != nil && *request.DryRun}
	meant := func(p *pod) bool { return p != nil && p.unbound != nil && (object.UID == "" || object.UID == p.uid) }
	if b.pod = g.cluster.unboundPod(request.Namespace + "/" + object.Name); meant(b.pod) && b.pod.unbound.encoded != nil {
		b.object = decode(b.pod.unbound.encoded)
	} else {
		var err error
		b.pod, b.object, err = g.fetch(ctx, request.Namespace, object.Name)
		// The API server itself refuses to bind a pod that is gone, replaced or bound.
		if err != nil || !meant(b.pod) {
			if !b.dryRun {
				g.metrics.unknown.WithLabelValues(unknownPod).Inc()
			}
			return nil
		}
	}
	b.skipFit = b.object.Annotations[SkipFitAnnotation] == "true" || g.options.SkipFit.Matches(labels.Set(g.cluster.labelsOf(request.Namespace)))
	return b
}

// fetch reads a pod that the watch has not brought yet, or that is too large to keep.
func (g *Guard) fetch(ctx context.Context, namespace, name string) (*pod, *corev1.Pod, error) {
	if err := g.fetches.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer g.fetches.Release(1)
	object, err := g.reads.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	return reducePod(object), object, nil
}

func (g *Guard) answer(ctx context.Context, b *binding, decides bool, t timing) (response *admissionv1.AdmissionResponse, outcome string) {
	var v verdict
	switch {
	case !decides:
		v = g.cluster.undecided(b) // The rules need no Lease, so a denial still holds.
	case g.options.Mode == DryRun:
		v = g.cluster.decide(ctx, b, t.start)
	default:
		v = g.cluster.decide(ctx, b, t.waitUntil)
	}
	result, cause := g.conclude(ctx, b, v)
	response, outcome = admission.Response(result), outcomeAllowed
	if !response.Allowed {
		outcome = cause
	}
	if b.dryRun {
		return response, outcome
	}
	if cause != "" {
		g.metrics.refusals.WithLabelValues(cause, g.options.Mode).Inc()
	} else if v.unknown != "" {
		g.metrics.unknown.WithLabelValues(v.unknown).Inc()
	}
	if decides && g.options.Mode == Enforce {
		if cause == causeRule {
			g.cluster.release(b.pod.uid)
		}
		g.steerer.note(b, cause)
	}
	return response, outcome
}
