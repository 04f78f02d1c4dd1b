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
	standby := newLease(leader.reads, Options{Logger: logger, TLS: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return nil, context.Canceled }}})
	standby.other = peer{server.Listener.Addr().String(), certificateHash(server.Certificate().Raw)}

	forward := func(node string) (*admissionv1.AdmissionResponse, error) {
		var body bytes.Buffer
		if err := json.NewEncoder(&body).Encode(corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "next"}, Target: corev1.ObjectReference{Name: node}}); err != nil {
			t.Fatal(err)
		}
		request := &admissionv1.AdmissionRequest{
			UID: "1", Operation: admissionv1.Create, Kind: metav1.GroupVersionKind{Kind: "Binding"}, Namespace: "ml", DryRun: new(true), Object: runtime.RawExtension{Raw: body.Bytes()},
		}
		now := time.Now()
		return newForwarder(standby).forward(t.Context(), request, timing{now, 30 * time.Second, now.Add(maxWait)})
	}
	if response, err := forward("busy"); err != nil || response.Allowed || !strings.Contains(response.Result.Message, "guard-busy") {
		t.Errorf("for a busy node: %+v, %v; want a refusal", response, err)
	}
	if response, err := forward("free"); err == nil {
		t.Errorf("for a free node: %+v; want an error, so that the standby fails open", response)
	}
}
