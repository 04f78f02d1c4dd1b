package main

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/rogpeppe/go-internal/testscript"
)

func TestCheck(t *testing.T) {
	t.Parallel() // One script waits out the deadline of a download.
	var asked atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("/busy-once", func(w http.ResponseWriter, _ *http.Request) {
		if !asked.Swap(true) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		rule := bundle.ModuleFile{URL: "/site.rego", Path: "/site.rego", Raw: []byte("package topokeeper.rules.site\n\nwarn contains input.object.kind\n")}
		if err := bundle.Write(w, bundle.Bundle{Data: map[string]any{}, Modules: []bundle.ModuleFile{rule}}); err != nil {
			t.Error(err)
		}
	})
	mux.HandleFunc("/stalls", func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte("\x1f\x8b"))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	bundles := httptest.NewServer(mux)
	t.Cleanup(bundles.Close)
	transcripts(t, "check", testscript.Params{Setup: func(env *testscript.Env) error {
		env.Setenv("BUNDLES", bundles.URL)
		return nil
	}})
}
