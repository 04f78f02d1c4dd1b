package guard

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/topokeeper/topokeeper/internal/admission"
)

func TestTheWaitLeavesOutTimeThatTheCallerHasSpent(t *testing.T) {
	const ms = time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		ctx := admission.NoteConnection(t.Context(), nil)
		for _, step := range []struct {
			name      string
			after     time.Duration
			forwarded string
			want      time.Duration
		}{
			{"the first request, after a slow handshake", 1500 * ms, "", 500 * ms},
			{"one that waited for the same handshake", 10 * ms, "1600ms", 90 * ms},
			{"a later one", time.Second, "", 2000 * ms},
			{"one that was forwarded late", 0, "700ms", 700 * ms},
			{"one that was forwarded with too much", 0, "1h", 2000 * ms},
		} {
			time.Sleep(step.after)
			r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/bind?timeout=3s", nil)
			r.Header.Set(forwardedHeader, step.forwarded)
			if got := time.Until(timingOf(r, time.Now()).waitUntil); got != step.want {
				t.Errorf("%s may wait %v, want %v", step.name, got, step.want)
			}
		}
	})
}

// dyingWriter ends the connection just after the early word, as when the deciding replica crashes or stalls.
type dyingWriter struct{ http.ResponseWriter }

func (w dyingWriter) WriteHeader(status int) {
	if status == statusHeld {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (dyingWriter) Write([]byte) (int, error) { panic(http.ErrAbortHandler) }

func TestAHeldBindingIsRefusedIfItsAnswerIsLost(t *testing.T) {
	leader := newFixture(t)
	leader.add(nodeWith("busy", 14, 16))
	leader.add(nodeWith("free", 14, 16))
	leader.set(on("busy", cpus("ml/first", 2)))
	leader.set(cpus("ml/next", 2))
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		leader.Handler().ServeHTTP(dyingWriter{w}, r)
	}))
	defer server.Close()
	standby := newFixture(t)
	standby.lease.options.Namespace = "topokeeper"
	standby.lease.options.TLS = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return nil, context.Canceled }}
	standby.lease.other = peer{server.Listener.Addr().String(), certificateHash(server.Certificate().Raw)}
	standby.set(cpus("ml/next", 2))

	bind := func(node string) *admissionv1.AdmissionResponse {
		object, _ := json.Marshal(corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "next"}, Target: corev1.ObjectReference{Name: node}})
		review := admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
			UID: "1", Operation: admissionv1.Create, Kind: metav1.GroupVersionKind{Kind: "Binding"}, Namespace: "ml", Object: runtime.RawExtension{Raw: object},
		}}
		review.APIVersion, review.Kind = admissionv1.SchemeGroupVersion.String(), "AdmissionReview"
		body, _ := json.Marshal(review)
		request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/bind?timeout=30s", bytes.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Content-Type", "application/json")
		standby.Handler().ServeHTTP(answer, request)
		if err := json.Unmarshal(answer.Body.Bytes(), &review); err != nil || review.Response == nil {
			t.Fatalf("the standby answers %q: %v", answer.Body, err)
		}
		return review.Response
	}
	if response := bind("busy"); response.Allowed || !strings.Contains(response.Result.Message, "guard-busy") {
		t.Errorf("for a busy node: %+v; want a refusal", response)
	}
	if response := bind("free"); !response.Allowed {
		t.Errorf("for a free node: %+v; want the standby to fail open", response)
	}
	refused, unchecked := standby.metrics.refusals.WithLabelValues(causeBusy, Enforce), standby.metrics.unknown.WithLabelValues(unknownNoLeader)
	if refused, unchecked := testutil.ToFloat64(refused), testutil.ToFloat64(unchecked); refused != 1 || unchecked != 1 {
		t.Errorf("the standby counts %v refusals and %v unchecked bindings, want one of each", refused, unchecked)
	}
}
