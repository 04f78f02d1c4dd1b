package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topokeeper/topokeeper/internal/query"
)

// Service is one command's own part of a daemon.
type Service struct {
	// Healthy and Ready answer /healthz and /readyz. If one is nil, it always passes.
	Healthy, Ready func() error
	// Routes are added to the query API.
	Routes map[string]func(context.Context) (any, error)
	// Metrics, if set, writes further metrics in the text format.
	Metrics func(io.Writer) error
	// Run does the work, until its context ends.
	Run func(context.Context) error
}

// Serve runs a service beside the metrics, health and query servers, until ctx ends or one of them fails.
func (d *Daemon) Serve(ctx context.Context, s Service) error {
	all, ctx := errgroup.WithContext(ctx)
	if d.options.listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", d.options.listen)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --listen", err)
		}
		d.Logger.Info("serving metrics and health", "address", listener.Addr().String(), "version", d.options.version)
		all.Go(func() error { return d.serveMetrics(ctx, listener, s) })
	}
	routes := map[string]func(context.Context) (any, error){PolicyPath: d.policyStatus}
	maps.Copy(routes, s.Routes)
	// The query API is for people. Without it, as on a full disk, the real work goes on.
	serveQueries := func(server query.Server) error {
		server.Log, server.Routes, server.Logger = d.Log, routes, d.Logger
		if err := query.Serve(ctx, server); err != nil {
			d.Logger.Warn("the query API is not served, so topokeeper's commands cannot reach this process", "error", err)
		}
		return nil
	}
	all.Go(func() error { return serveQueries(query.Server{Loopback: d.options.queryListen}) })
	all.Go(func() error {
		select {
		case <-d.Locked:
			return serveQueries(query.Server{StateDir: d.options.Policy.StateDir})
		case <-ctx.Done():
			return nil
		}
	})
	all.Go(func() error { return s.Run(ctx) })
	return all.Wait()
}

func (d *Daemon) serveMetrics(ctx context.Context, listener net.Listener, s Service) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", &metricsPage{registry: d.Registry, more: s.Metrics, scrapes: make(chan struct{}, maxScrapes)})
	mux.Handle("GET /healthz", probe(s.Healthy))
	mux.Handle("GET /readyz", probe(s.Ready))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if check != nil {
			if err := check(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		fmt.Fprintln(w, "ok")
	}
}
