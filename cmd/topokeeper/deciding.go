package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/policies"
)

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// deciding is what the agent and the webhook share: the rules, the decision log, and the servers that report on them.
type deciding struct {
	policy      policies.Options
	logSize     string
	logAge      time.Duration
	listen      string
	queryListen string

	// These are set by start.
	logger   *slog.Logger
	registry *prometheus.Registry
	engine   *policies.Engine
	log      *policies.Log
	// reloaded is raised after each attempt to load the rules.
	reloaded wake.Signal
	stderr   *queuedWriter
}

func decidingFlags(cmd *cobra.Command) *deciding {
	d := &deciding{}
	flags := cmd.Flags()
	flags.StringVar(&d.policy.ConfigFile, "config", "", "file of exclude-lists and rule actions; reloaded when it changes")
	flags.StringVar(&d.policy.PolicyDir, "policy-dir", "", "directory of Rego and data files; reloaded when it changes")
	flags.StringVar(&d.policy.OPAConfig, "opa-config", "", "OPA's own configuration file: bundles, status and decision logs")
	flags.StringVar(&d.policy.StateDir, "state-dir", "/var/lib/topokeeper", `directory for the decision log, the last good policy and the query socket; "" keeps nothing`)
	flags.DurationVar(&d.policy.Timeout, "policy-timeout", policies.DefaultTimeout, "longest time to answer one request")
	flags.StringVar(&d.logSize, "decision-log-size", humanize.IBytes(policies.DefaultLogBytes), "largest size of the decision log")
	flags.DurationVar(&d.logAge, "decision-log-age", policies.DefaultLogAge, "age at which a decision leaves the log")
	flags.StringVar(&d.listen, "listen", ":8080", `address of /metrics, /healthz and /readyz; "" turns them off`)
	flags.StringVar(&d.queryListen, "query-listen", "", "loopback address of the query API, for port-forwarding, such as 127.0.0.1:9444")
	return d
}

// start loads the rules and opens the log under the given name. Call close when done.
func (d *deciding) start(ctx context.Context, name string) error {
	size, err := humanize.ParseBytes(d.logSize)
	if err != nil || int64(size) < policies.MinLogBytes {
		return fmt.Errorf("--decision-log-size %q: give a size of at least %s, such as 256Mi", d.logSize, humanize.IBytes(policies.MinLogBytes))
	}
	if d.policy.Timeout <= 0 || d.logAge <= 0 {
		return errors.New("--policy-timeout and --decision-log-age must be above zero")
	}
	d.stderr = newQueuedWriter(os.Stderr)
	d.logger = slog.New(slog.NewTextHandler(d.stderr, nil))
	klog.SetSlogLogger(d.logger)

	d.registry = prometheus.NewRegistry()
	d.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "topokeeper_build_info", Help: "1, with the version as a label.", ConstLabels: prometheus.Labels{"version": version()},
		}, func() float64 { return 1 }))

	namespace, _ := os.ReadFile(serviceAccountDir + "/namespace") // Outside a pod there is none.
	d.reloaded = wake.New()
	d.policy.Namespace = cmp.Or(os.Getenv("KUBERNETES_NAMESPACE"), strings.TrimSpace(string(namespace)))
	d.policy.Logger, d.policy.Metrics = d.logger, d.registry
	d.policy.OnReload = func(policies.State) { d.reloaded.Raise() }
	if d.engine, err = policies.Start(ctx, d.policy); err != nil {
		d.stderr.flush()
		return err
	}
	d.log = policies.OpenLog(policies.LogOptions{
		Dir: d.policy.StateDir, Node: name, MaxBytes: int64(size), MaxAge: d.logAge, Logger: d.logger, Metrics: d.registry, Export: d.engine.Export,
	})
	return nil
}

func (d *deciding) close() {
	if err := errors.Join(d.log.Close(), d.engine.Close()); err != nil {
		d.logger.Warn("decisions may have been lost at shutdown", "error", err)
	}
	d.stderr.flush()
}

// serve runs work beside the metrics, health and query servers, until ctx ends or one of them fails.
func (d *deciding) serve(ctx context.Context, healthy, ready func() error, routes map[string]func(context.Context) (any, error), work func(context.Context) error) error {
	all, ctx := errgroup.WithContext(ctx)
	if d.listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", d.listen)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --listen", err)
		}
		d.logger.Info("serving metrics and health", "address", listener.Addr().String(), "version", version())
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", promhttp.HandlerFor(d.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4, ErrorHandling: promhttp.ContinueOnError}))
		mux.Handle("GET /healthz", probe(healthy))
		mux.Handle("GET /readyz", probe(ready))
		server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
		context.AfterFunc(ctx, func() { server.Close() })
		all.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
	}
	all.Go(func() error {
		// The query API is for people. Without it, as on a full disk, the real work goes on.
		err := query.Serve(ctx, query.Server{StateDir: d.policy.StateDir, Loopback: d.queryListen, Log: d.log, Routes: routes, Logger: d.logger})
		if err != nil {
			d.logger.Warn("the query API is not served, so topokeeper's commands cannot reach this process", "error", err)
		}
		return nil
	})
	all.Go(func() error { return work(ctx) })
	return all.Wait()
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
