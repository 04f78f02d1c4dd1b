// Package guard keeps the scheduler from binding a pod to a node whose kubelet would reject it.
//
// It follows every pod, node and room through the API server, and answers a validating webhook on
// bindings from that copy. The scheduler forgets a refusal and would choose the same node again, so
// the guard also nominates a node where the pod fits. Whatever it cannot tell, it allows.
package guard

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	"github.com/topokeeper/topokeeper/internal/admission"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

// The modes.
const (
	Enforce = "enforce"
	// DryRun records what would have been refused, and changes nothing but the guard's own Lease.
	DryRun = "dryrun"
)

// SkipFitAnnotation lets a pod bind whether or not it fits, if its value is "true". Rules still apply.
const SkipFitAnnotation = "topokeeper.io/skip-fit-check"

// fieldManager tells the guard's nominations from the scheduler's own, also after a restart.
const fieldManager = "topokeeper-guard"

// Options are what a guard works with. All are required unless they say otherwise.
type Options struct {
	Cluster *rest.Config
	Engine  *policies.Engine
	Log     *decisionlog.Log
	Logger  *slog.Logger
	Metrics prometheus.Registerer
	Mode    string
	// Namespace is the guard's own, which holds the Lease. Without one the guard decides alone.
	Namespace, Lease string
	// Name is this replica's, and Address and TLS are how the other replica reaches it.
	Name, Address string
	TLS           *tls.Config
	// SkipFit selects the namespaces whose pods bind whether or not they fit.
	SkipFit labels.Selector
	// StartupTaint, if set, is the key of a taint to remove from each node that has a valid room.
	StartupTaint string
}

// Guard is one replica.
type Guard struct {
	options Options
	// reads is for the watches and for fetching a pod, and is not rate-limited. Writes is.
	reads, writes *kube.Client
	cluster       *cluster
	lease         *lease
	forwarder     *forwarder
	steerer       *steerer
	metrics       *metrics
	reviews       *admission.Reader
	fetches       *semaphore.Weighted
	// logged has the last refusal of each pod that went to the decision log.
	logged *lru.Cache
}

// New returns a guard that allows everything until [Guard.Run] has read the cluster.
func New(options Options) (*Guard, error) {
	g := &Guard{options: options, cluster: newCluster(), reviews: admission.NewReader(4 * maxWaiters), logged: lru.New(10_000)}
	g.fetches = semaphore.NewWeighted(maxFetches)
	config := kube.WithProtobuf(options.Cluster)
	config.WarningHandler, config.QPS = rest.NoWarnings{}, -1
	var readsErr, writesErr error
	g.reads, readsErr = kube.NewClient(config)
	config.QPS, config.Burst = 50, 100 // The scheduler's own rate.
	g.writes, writesErr = kube.NewClient(config)
	if err := errors.Join(readsErr, writesErr); err != nil {
		return nil, err
	}
	g.lease = newLease(g.reads, options)
	g.forwarder = newForwarder(g.lease)
	g.steerer = newSteerer(g)
	g.metrics = newMetrics(g)
	return g, nil
}

// Run follows the cluster, and steers while this replica decides. When ctx ends it gives up the Lease.
func (g *Guard) Run(ctx context.Context) error {
	events, err := kube.StartEvents(ctx, g.options.Cluster, corev1.EventSource{Component: fieldManager})
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	g.watch(ctx, &running)
	running.Go(func() { g.lease.run(ctx, g.cluster.outdated) })
	if g.options.Mode == Enforce {
		running.Go(func() { g.steerer.run(ctx, events) })
	}
	switch {
	case g.options.StartupTaint == "":
	case g.options.Mode == Enforce:
		running.Go(func() { g.liftTaints(ctx) })
	default:
		g.options.Logger.Warn("a dry run changes nothing, so new nodes keep their startup taint", "taint", g.options.StartupTaint)
	}
	running.Wait()
	return nil
}

// Ready returns an error while this replica could neither decide nor forward.
func (g *Guard) Ready() error {
	if err := g.cluster.outdated(); err != nil {
		return err
	}
	if !g.lease.tried.Load() {
		return errors.New("waiting for the Lease")
	}
	return nil
}
