// Package daemon is what the agent, the guard and the webhook share: their common flags, the rules,
// the decision log, a logger that never blocks, and the servers that report on them.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/topokeeper/topokeeper/internal/queuedlog"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

const namespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// Options holds the values of the common flags.
type Options struct {
	Policy policies.Options

	version     string
	logSize     string
	logAge      time.Duration
	listen      string
	queryListen string
}

// Flags adds the common flags to cmd. The version is the binary's.
func Flags(cmd *cobra.Command, version string) *Options {
	o := &Options{version: version}
	flags := cmd.Flags()
	flags.StringVar(&o.Policy.ConfigFile, "config", "", "file of exclude-lists and rule actions; reloaded when it changes")
	flags.StringVar(&o.Policy.PolicyDir, "policy-dir", "", "directory of Rego and data files; reloaded when it changes")
	flags.StringVar(&o.Policy.OPAConfig, "opa-config", "", "OPA's own configuration file: bundles, status and decision logs")
	flags.StringVar(&o.Policy.StateDir, "state-dir", "/var/lib/topokeeper", `directory for the decision log, the last good policy and the query socket; "" keeps nothing`)
	flags.DurationVar(&o.Policy.Timeout, "policy-timeout", policies.DefaultTimeout, "longest time to answer one request")
	flags.StringVar(&o.logSize, "decision-log-size", humanize.IBytes(decisionlog.DefaultBytes), "largest size of the decision log")
	flags.DurationVar(&o.logAge, "decision-log-age", decisionlog.DefaultAge, "age at which a decision leaves the log")
	flags.StringVar(&o.listen, "listen", ":8080", `address of /metrics, /healthz and /readyz; "" turns them off`)
	flags.StringVar(&o.queryListen, "query-listen", "", "loopback address of the query API, for port-forwarding, such as 127.0.0.1:9444")
	return o
}

// Daemon is a running engine and log, with what reports on them.
type Daemon struct {
	// Logger never blocks.
	Logger   *slog.Logger
	Registry *prometheus.Registry
	Engine   *policies.Engine
	Log      *decisionlog.Log
	// Namespace is the process's own. It is empty outside a pod, unless KUBERNETES_NAMESPACE is set.
	Namespace string
	// Reloaded is raised after each attempt to load the rules.
	Reloaded wake.Signal
	// Locked is closed once this process holds the lock of the state directory, which passes on when its holder exits.
	// During an upgrade two agents run, and only the holder may publish, evict, export and serve the query socket.
	// It is closed from the start if no other process holds the lock, or there is no state directory.
	Locked <-chan struct{}

	options Options
	unlock  func()
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start loads the rules and opens the log, whose events get the given name as their node. Call [Daemon.Close] when done.
func (o *Options) Start(ctx context.Context, name string) (*Daemon, error) {
	size, err := humanize.ParseBytes(o.logSize)
	if err != nil || int64(size) < decisionlog.MinBytes {
		return nil, fmt.Errorf("--decision-log-size %q: give a size of at least %s, such as 256Mi", o.logSize, humanize.IBytes(decisionlog.MinBytes))
	}
	if o.Policy.Timeout <= 0 || o.logAge <= 0 {
		return nil, errors.New("--policy-timeout and --decision-log-age must be above zero")
	}
	leaveHeadroom()
	namespace, _ := os.ReadFile(namespaceFile) // Outside a pod there is none.
	d := &Daemon{
		Logger:    queuedlog.New(slog.New(slog.NewTextHandler(os.Stderr, nil))),
		Registry:  newRegistry(o.version),
		Namespace: cmp.Or(os.Getenv("KUBERNETES_NAMESPACE"), strings.TrimSpace(string(namespace))),
		Reloaded:  wake.New(),
		options:   *o,
	}
	klog.SetSlogLogger(d.Logger)

	policy := o.Policy
	policy.Namespace, policy.Logger, policy.Metrics = d.Namespace, d.Logger, d.Registry
	policy.OnReload = func(policies.State) { d.Reloaded.Raise() }
	if d.Engine, err = policies.Start(ctx, policy); err != nil {
		queuedlog.Flush(d.Logger)
		return nil, err
	}
	sink := d.Engine.Sink()
	logOptions := decisionlog.Options{
		Dir: policy.StateDir, Node: name, MaxBytes: int64(size), MaxAge: o.logAge, Logger: d.Logger, Metrics: d.Registry, Policy: d.Engine.LogPolicy,
	}
	if sink != nil {
		logOptions.Export, logOptions.Shipped = d.Engine.Export, true
	}
	d.Log = decisionlog.Open(logOptions)
	ctx, d.stop = context.WithCancel(context.WithoutCancel(ctx))
	d.lock(ctx)
	if policy.StateDir != "" {
		d.recallDenials(ctx)
		d.running.Go(func() { d.takeOver(ctx, sink) })
	}
	return d, nil
}

// takeOver waits for the lock, and then exports the log until ctx ends.
func (d *Daemon) takeOver(ctx context.Context, sink decisionlog.Sink) {
	for waiting := !d.holdsLock(); waiting; {
		select {
		case <-d.Locked:
			waiting = false
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		// NRI never shows this process a container that its predecessor has denied first.
		d.recallDenials(ctx)
	}
	if sink != nil {
		d.Log.Ship(ctx, sink)
	}
}

func (d *Daemon) holdsLock() bool {
	select {
	case <-d.Locked:
		return true
	default:
		return false
	}
}

func (d *Daemon) recallDenials(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := d.Engine.RecallDenials(ctx, d.Log); err != nil {
		d.Logger.Warn("cannot read earlier denials from the decision log", "error", err)
	}
}

// leaveHeadroom has the garbage collector work below GOMEMLIMIT, which the chart sets to the container's limit.
// That limit also covers what Go does not count: the binary's pages, SQLite's memory and the heap's overshoot.
func leaveHeadroom() {
	if limit := debug.SetMemoryLimit(-1); limit < math.MaxInt64 {
		debug.SetMemoryLimit(limit - min(limit/2, 128<<20))
	}
}

func newRegistry(version string) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "topokeeper_build_info", Help: "1, with the version as a label.", ConstLabels: prometheus.Labels{"version": version},
		}, func() float64 { return 1 }))
	return registry
}

// Close commits the queued decisions, flushes the exports and the logger, and releases the lock.
func (d *Daemon) Close() {
	err := d.Log.Close()
	d.stop()
	d.running.Wait()
	if err := errors.Join(err, d.Engine.Close()); err != nil {
		d.Logger.Warn("decisions may have been lost at shutdown", "error", err)
	}
	d.unlock()
	queuedlog.Flush(d.Logger)
}

// PolicyReady returns an error while rules are missing.
func (d *Daemon) PolicyReady() error {
	if state := d.Engine.State(); !state.Ready {
		return fmt.Errorf("the policy is not loaded: %w", state.Err)
	}
	return nil
}
