package apiserver

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"

	"k8s.io/client-go/rest"
)

// Gate stands between one client and the server. It records the client's requests, and can cut it off.
type Gate struct {
	// Config reaches the server through the gate.
	Config *rest.Config

	server   *httptest.Server
	mu       sync.Mutex
	down     bool
	stalled  bool
	requests []string
}

// NewGate opens a gate. Close it when done.
func (s *Server) NewGate() (*Gate, error) {
	target, err := url.Parse(s.Config.Host)
	if err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	if proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(s.Config)); err != nil {
		return nil, err
	}
	g := &Gate{}
	g.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		verb := r.Method
		if r.URL.Query().Has("watch") {
			verb = "WATCH"
		}
		g.mu.Lock()
		down, stalled := g.down, g.stalled
		g.requests = append(g.requests, verb+" "+r.URL.Path)
		g.mu.Unlock()
		switch {
		case down:
			http.Error(w, "the API server is away", http.StatusServiceUnavailable)
		case stalled:
			<-r.Context().Done()
		default:
			proxy.ServeHTTP(w, r)
		}
	}))
	g.server.EnableHTTP2, g.server.Config.ErrorLog = true, proxy.ErrorLog
	g.server.StartTLS()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: g.server.Certificate().Raw})
	g.Config = &rest.Config{Host: g.server.URL, BearerToken: s.Config.BearerToken, TLSClientConfig: rest.TLSClientConfig{CAData: ca}}
	return g, nil
}

// SetDown begins an outage, which cuts the open connections, or ends it.
func (g *Gate) SetDown(down bool) {
	g.mu.Lock()
	g.down = down
	g.mu.Unlock()
	if down {
		g.server.CloseClientConnections()
	}
}

// SetStalled cuts the open connections, and then leaves every request unanswered until the client gives up.
// Ending the stall does not answer the requests that are waiting.
func (g *Gate) SetStalled(stalled bool) {
	g.mu.Lock()
	g.stalled = stalled
	g.mu.Unlock()
	if stalled {
		g.server.CloseClientConnections()
	}
}

// Requests returns each request so far, as "PUT /path" or "WATCH /path".
func (g *Gate) Requests() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.requests)
}

// Close cuts the client off for good.
func (g *Gate) Close() {
	g.SetDown(true)
	g.server.Close()
}
