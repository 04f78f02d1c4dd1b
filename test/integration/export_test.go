//go:build integration

package integration

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

// logSink is a service that takes decision logs.
type logSink struct {
	t   *testing.T
	url string
	// down refuses every upload, and stall stops in the middle of its answer to the next.
	down, stall atomic.Bool

	mu sync.Mutex
	// pods has the pod of each event, or its path if it has none.
	pods []string
}

func newLogSink(t *testing.T) *logSink {
	s := &logSink{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.stall.Swap(false) {
			stallInMidBody(w, r)
			return
		}
		var events []struct {
			Path  string
			Input struct{ Pod struct{ Name string } }
		}
		body, err := gzip.NewReader(r.Body)
		if err != nil || s.down.Load() || json.NewDecoder(body).Decode(&events) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, event := range events {
			s.pods = append(s.pods, cmp.Or(event.Input.Pod.Name, event.Path))
		}
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func stallInMidBody(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	fmt.Fprint(w, "half")
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

// flag writes the configuration that exports to the sink, and returns the flag that names it.
func (s *logSink) flag(r *rig) string {
	r.write("opa.yaml", fmt.Sprintf("services: {s: {url: %q}}\ndecision_logs: {service: s, reporting: {min_delay_seconds: 1, max_delay_seconds: 1}}", s.url))
	return "--opa-config=" + r.Path("opa.yaml")
}

func (s *logSink) await(pods ...string) {
	s.t.Helper()
	eventually(s.t, "the exports", func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		return differ(pods, slices.Clone(s.pods))
	})
}

func TestASinkGetsEveryDenialAfterAnOutageWithRestarts(t *testing.T) {
	t.Parallel()
	r, sink := newRig(t, api), newLogSink(t)
	r.write("policies/a.rego", nodeRule(`deny contains "no"`))
	r.admit(r.Pinned("holder", 2)) // Its record of holdings is not exported.
	var want []string
	for round, down := range []bool{false, true, true, false} {
		sink.down.Store(down)
		r.startAgent(sink.flag(r))
		for i := range 3 {
			want = append(want, fmt.Sprint("p", round, i))
			r.awaitDenialOf(sim.Shared(want[len(want)-1]), "[a] no")
		}
		if down {
			r.killAgent()
		} else {
			sink.await(want...)
			r.stopAgent()
		}
	}
}

func TestServicesThatStallAreAskedAgain(t *testing.T) {
	t.Parallel()
	var asked atomic.Int64
	bundles := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/agent" {
			asked.Add(1)
		}
		stallInMidBody(w, r)
	}))
	t.Cleanup(bundles.Close)
	r, sink := newRig(t, api), newLogSink(t)
	config := "services: {b: {url: %q}, s: {url: %q}}\nbundles: {site: {service: b, resource: %s}}\ndecision_logs: {service: s}"
	r.write("check.yaml", fmt.Sprintf(config, bundles.URL, sink.url, "check"))
	r.write("opa.yaml", fmt.Sprintf(config, bundles.URL, sink.url, "agent"))
	r.write("pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: p}}")
	r.write("policies/a.rego", nodeRule(`deny contains "no"`))
	sink.stall.Store(true)
	r.startAgent("--opa-config=" + r.Path("opa.yaml"))
	r.awaitDenialOf(sim.Shared("p"), "[a] no")

	out, err := process.Command(binary, r.name, "check", "--opa-config="+r.Path("check.yaml"), r.Path("pod.yaml")).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "the server stalled after 4 bytes") {
		t.Errorf("check ended with %v, and printed:\n%s", err, out)
	}
	r.awaitUnready("the server stalled")
	eventually(t, "a second download", func() error { return differ(true, asked.Load() > 1) })
	sink.await("p")
}
