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
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/topokeeper/topokeeper/internal/admission"
	"github.com/topokeeper/topokeeper/policies"
)

// concurrentRequests is how many requests are judged at once, at most.
const concurrentRequests = 64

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
	reader   *admission.Reader
	duration *prometheus.HistogramVec
}

// TLSConfig serves the certificate in two files, as they are at each handshake. While they
// are unreadable or do not match, as in the middle of a renewal, the last good pair stays.
func TLSConfig(certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	return admission.TLSConfig(certFile, keyFile, logger)
}

// Handler serves /validate and /mutate. Each message comes from one of them only.
// Without an Engine it answers every request with an error that says so.
func Handler(options Options) http.Handler {
	if options.Engine == nil {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "webhook.Options.Engine is nil; set it to the result of policies.Load or policies.Start", http.StatusInternalServerError)
		})
	}
	h := handler{options, admission.NewReader(concurrentRequests), promauto.With(options.Metrics).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "topokeeper_webhook_request_duration_seconds",
		Help:    "Time to answer an admission request, by path and by outcome: an action, invalid or busy.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .1, .25, 1, 3},
	}, []string{"path", "outcome"})}
	mux := http.NewServeMux()
	mux.Handle("POST /validate", h.endpoint(func(rule string) bool { return rule != droppedRule }, true))
	mux.Handle("POST /mutate", h.endpoint(func(rule string) bool { return rule == droppedRule }, false))
	return mux
}

func (h handler) endpoint(answersFor func(rule string) bool, logsAll bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		start, outcome := time.Now(), "invalid"
		err := h.reader.Read(w, r, func(req *admissionv1.AdmissionRequest) {
			var object, old map[string]any
			if err := errors.Join(decode(req.Object.Raw, &object), decode(req.OldObject.Raw, &old)); err != nil {
				http.Error(w, "the request does not hold an object: "+err.Error(), http.StatusBadRequest)
				return
			}
			result := h.judge(r.Context(), req, object, old, answersFor, logsAll)
			outcome = string(result.Action)
			admission.Write(w, req.UID, admission.Response(result))
		})
		if errors.Is(err, admission.ErrBusy) {
			outcome = "busy"
		}
		h.duration.WithLabelValues(r.URL.Path, outcome).Observe(time.Since(start).Seconds())
	}
}

func decode(raw []byte, object *map[string]any) error {
	if raw == nil {
		return nil
	}
	return kjson.Unmarshal(raw, object)
}

func (h handler) judge(ctx context.Context, req *admissionv1.AdmissionRequest, object, old map[string]any, answersFor func(string) bool, logsAll bool) policies.Result {
	if object == nil || req.Operation != admissionv1.Create && req.Operation != admissionv1.Update {
		return policies.Result{Action: policies.Allow}
	}
	// Exemptions go by the object's namespace, which a client may leave to the URL.
	if metadata, ok := object["metadata"].(map[string]any); ok && req.Namespace != "" && object["kind"] != "Namespace" {
		metadata["namespace"] = req.Namespace
	}
	in := h.Cluster.Input(policies.AtWebhook, object, old)
	if h.Topologies != nil {
		in.Context = &policies.Context{Topologies: h.Topologies(in.PodSets)}
	}
	d := h.Engine.Review(ctx, in)
	d.Result.Keep(func(f policies.Finding) bool { return answersFor(f.Rule) })
	d.Result.Void = slices.DeleteFunc(d.Result.Void, func(v policies.Void) bool { return !answersFor(v.Rule) })
	if h.Log != nil && (req.DryRun == nil || !*req.DryRun) && (logsAll || len(d.Result.Findings)+len(d.Result.Void) > 0) {
		ctx, cancel := context.WithTimeout(ctx, commitWait)
		defer cancel()
		h.Log.Record(ctx, d)
	}
	return d.Result
}
