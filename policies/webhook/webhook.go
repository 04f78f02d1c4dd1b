// Package webhook answers the API server's AdmissionReviews with the verdict of the rules. It never changes an object.
package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/topokeeper/topokeeper/internal/admission"
	"github.com/topokeeper/topokeeper/policies"
)

// concurrentRequests is how many requests are judged at once, at most.
const concurrentRequests = 64

// commitWait is how long a denial waits for the disk. An answer that comes too late would admit the object.
const commitWait = 500 * time.Millisecond

// needsDroppedFields picks the rules that must see an object before the API server has dropped fields from it.
func needsDroppedFields(rule string) bool {
	return rule == "dra-tolerations-dropped" || rule == "dra-field-dropped"
}

// Options are what a handler works with. Engine and Cluster are required.
type Options struct {
	Engine     *policies.Engine
	Cluster    policies.Cluster
	Log        *policies.Log
	Topologies Topologies
	Metrics    prometheus.Registerer
	// Client reads what a request refers to: a TrainJob's runtime, a flavor's Topology, and the object that is scaled.
	// A client for any API group will do.
	Client rest.Interface
}

type handler struct {
	Options
	reader   *admission.Reader
	readers  chan struct{}
	duration *prometheus.HistogramVec
}

// TLSConfig serves the certificate in two files, as they are at each handshake. While they
// are unreadable or do not match, as in the middle of a renewal, the last good pair stays.
func TLSConfig(certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	return admission.TLSConfig(certFile, keyFile, logger)
}

// Handler serves /validate and /mutate. Each rule runs at one of them only.
// Without an Engine it answers every request with an error that says so.
func Handler(options Options) http.Handler {
	if options.Engine == nil {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "webhook.Options.Engine is nil; set it to the result of policies.Load or policies.Start", http.StatusInternalServerError)
		})
	}
	h := handler{options, admission.NewReader(concurrentRequests), make(chan struct{}, concurrentReaders), promauto.With(options.Metrics).NewHistogramVec(prometheus.HistogramOpts{
		Name: "topokeeper_webhook_request_duration_seconds",
		Help: "Time to answer an admission request, by path and outcome. The outcome is allow, dryrun, warn or deny; " +
			"or, if the request was left to the failure policy, invalid (malformed or past a limit), busy, or unread (the parent of a scale could not be read).",
		Buckets: []float64{.001, .0025, .005, .01, .025, .1, .25, 1, 3},
	}, []string{"path", "outcome"})}
	mux := http.NewServeMux()
	mux.Handle("POST /validate", h.endpoint(func(rule string) bool { return !needsDroppedFields(rule) }, true))
	mux.Handle("POST /mutate", h.endpoint(needsDroppedFields, false))
	return mux
}

// endpoint runs the rules for which runs is true. The mutating one logs only decisions that say something.
func (h handler) endpoint(runs func(rule string) bool, validating bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		start, outcome := time.Now(), "invalid"
		err := h.reader.Read(w, r, func(req *admissionv1.AdmissionRequest) {
			others := &related{client: h.Client, readers: h.readers}
			defer others.close()
			in, err := h.input(r.Context(), req, others)
			if err != nil {
				status := http.StatusBadRequest
				if errors.Is(err, errUnread) {
					status, outcome = http.StatusServiceUnavailable, "unread"
				}
				http.Error(w, err.Error(), status)
				return
			}
			result := policies.Result{Action: policies.Allow}
			if in != nil {
				d := h.Engine.Judge(r.Context(), policies.Request{Input: in, Only: runs})
				if result = d.Result; !ptr.Deref(req.DryRun, false) && (validating || len(result.Findings)+len(result.Void) > 0) {
					h.record(r.Context(), d)
				}
			}
			outcome = string(result.Action)
			response := admission.Response(result)
			if validating && ptr.Deref(req.DryRun, false) && isProbe(in) {
				response.Warnings = append(response.Warnings, "the webhook answers the probe "+probeAnnotation)
			}
			admission.Write(w, req.UID, response)
		})
		if errors.Is(err, admission.ErrBusy) {
			outcome = "busy"
		}
		h.duration.WithLabelValues(r.URL.Path, outcome).Observe(time.Since(start).Seconds())
	}
}

// probeAnnotation marks the dry run with which doctor checks that requests arrive, whatever rules are on.
const probeAnnotation = "kueue.x-k8s.io/podset-topokeeper-doctor"

func isProbe(in *policies.Input) bool {
	return in != nil && slices.ContainsFunc(in.PodSets, func(set policies.PodSet) bool {
		_, marked := set.Annotations[probeAnnotation]
		return marked
	})
}

func (h handler) record(ctx context.Context, d policies.Decision) {
	if h.Log != nil {
		ctx, cancel := context.WithTimeout(ctx, commitWait)
		defer cancel()
		h.Log.Record(ctx, d)
	}
}
