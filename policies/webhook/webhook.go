// Package webhook answers the API server's AdmissionReviews with the verdict of the rules. It never changes an object.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies"
)

// maxRequestBytes holds two objects of the API server's own limit, 3 MiB, and their envelope.
const maxRequestBytes = 7 << 20

// A request takes many times its size while it is judged, so those under way share maxJudging.
// Each counts as at least leastWeight, and waits for its turn no longer than turnWait.
const (
	maxJudging  = 8 << 20
	leastWeight = maxJudging / 64
	turnWait    = time.Second
)

// commitWait is how long a denial waits for the disk. An answer that comes too late would admit the object.
const commitWait = 500 * time.Millisecond

// droppedRule is the one rule that needs an object before the API server has dropped fields from it.
const droppedRule = "dra-tolerations-dropped"

// Options are what a handler works with. Engine and Cluster are required.
type Options struct {
	Engine     *policies.Engine
	Cluster    policies.Cluster
	Log        *policies.Log
	Topologies Topologies
	Metrics    prometheus.Registerer
}

type handler struct {
	Options
	judging  *semaphore.Weighted
	duration *prometheus.HistogramVec
}

// Handler serves /validate and /mutate. Each message comes from one of them only.
func Handler(options Options) http.Handler {
	h := handler{options, semaphore.NewWeighted(maxJudging), promauto.With(options.Metrics).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "topokeeper_webhook_request_duration_seconds",
		Help:    "Time to answer an admission request, by path and by outcome: an action, invalid or busy.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .1, .25, 1, 3},
	}, []string{"path", "outcome"})}
	mux := http.NewServeMux()
	mux.Handle("POST /validate", h.endpoint(func(rule string) bool { return rule != droppedRule }, true))
	mux.Handle("POST /mutate", h.endpoint(func(rule string) bool { return rule == droppedRule }, false))
	return mux
}

// request is the part of an AdmissionRequest that is read.
type request struct {
	UID       string                `json:"uid"`
	Namespace string                `json:"namespace"`
	Operation admissionv1.Operation `json:"operation"`
	DryRun    bool                  `json:"dryRun"`
	Object    map[string]any        `json:"object"`
	OldObject map[string]any        `json:"oldObject"`
}

var reviewType = metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}

func (h handler) endpoint(answersFor func(rule string) bool, logsAll bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		start, outcome := time.Now(), "invalid"
		defer func() { h.duration.WithLabelValues(r.URL.Path, outcome).Observe(time.Since(start).Seconds()) }()

		data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			http.Error(w, fmt.Sprintf("the request is larger than the limit of %d MiB", maxRequestBytes>>20), http.StatusRequestEntityTooLarge)
			return
		}
		if err != nil {
			http.Error(w, "reading the request: "+err.Error(), http.StatusBadRequest)
			return
		}
		// The turn is taken after the read, so that a slow sender holds up nobody.
		weight := max(int64(len(data)), leastWeight)
		turn, cancel := context.WithTimeout(r.Context(), turnWait)
		defer cancel()
		if h.judging.Acquire(turn, weight) != nil {
			outcome = "busy"
			http.Error(w, "too many requests are being judged at once; run more replicas of the webhook", http.StatusTooManyRequests)
			return
		}
		defer h.judging.Release(weight)
		req, err := parseRequest(data)
		if err != nil {
			http.Error(w, "not an AdmissionReview of admission.k8s.io/v1: "+err.Error(), http.StatusBadRequest)
			return
		}
		result := h.judge(r.Context(), req, answersFor, logsAll)
		outcome = string(result.Action)
		w.Header().Set("Content-Type", "application/json")
		// This fails only if the API server has hung up.
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: reviewType, Response: respond(req.UID, result)})
	}
}

func parseRequest(data []byte) (*request, error) {
	var review struct {
		metav1.TypeMeta
		Request *request `json:"request"`
	}
	if err := kjson.Unmarshal(data, &review); err != nil {
		return nil, err
	}
	if review.TypeMeta != reviewType {
		return nil, fmt.Errorf("it has kind %.60q and apiVersion %.60q", review.Kind, review.APIVersion)
	}
	if review.Request == nil {
		return nil, errors.New("it has no request")
	}
	return review.Request, nil
}

func (h handler) judge(ctx context.Context, req *request, answersFor func(string) bool, logsAll bool) policies.Result {
	if req.Object == nil || req.Operation != admissionv1.Create && req.Operation != admissionv1.Update {
		return policies.Result{Action: policies.Allow}
	}
	// Exemptions go by the object's namespace, which a client may leave to the URL.
	if metadata, ok := req.Object["metadata"].(map[string]any); ok && req.Namespace != "" && req.Object["kind"] != "Namespace" {
		metadata["namespace"] = req.Namespace
	}
	in := h.Cluster.Input(policies.AtWebhook, req.Object, req.OldObject)
	if h.Topologies != nil {
		in.Context = &policies.Context{Topologies: h.Topologies(in.PodSets)}
	}
	d := h.Engine.Review(ctx, in)
	d.Result.Keep(func(f policies.Finding) bool { return answersFor(f.Rule) })
	d.Result.Void = slices.DeleteFunc(d.Result.Void, func(v policies.Void) bool { return !answersFor(v.Rule) })
	if h.Log != nil && !req.DryRun && (logsAll || len(d.Result.Findings)+len(d.Result.Void) > 0) {
		ctx, cancel := context.WithTimeout(ctx, commitWait)
		defer cancel()
		h.Log.Record(ctx, d)
	}
	return d.Result
}

func respond(uid string, result policies.Result) *admissionv1.AdmissionResponse {
	response := &admissionv1.AdmissionResponse{UID: types.UID(uid), Allowed: result.Action != policies.Deny}
	var denials []string
	for _, f := range result.Findings {
		// The API server discards a warning that has a control character.
		message := fmt.Sprintf("[%s] %s", f.Rule, text.Printable(f.Message))
		switch f.Action {
		case policies.Deny:
			denials = append(denials, message)
		case policies.Warn:
			response.Warnings = append(response.Warnings, message)
		}
	}
	if !response.Allowed {
		response.Result = &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: strings.Join(denials, "\n")}
	}
	return response
}
