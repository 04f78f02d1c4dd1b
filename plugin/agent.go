//go:build linux

package plugin

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/cluster"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/plugin/internal/dra"
	"github.com/topokeeper/topokeeper/plugin/internal/kubelet"
	"github.com/topokeeper/topokeeper/plugin/internal/locality"
	"github.com/topokeeper/topokeeper/plugin/internal/rejected"
	"github.com/topokeeper/topokeeper/policies"
)

// Agent is the node agent.
type Agent struct {
	o       Options
	metrics *metrics
	sources *sources

	kubelet    *kubelet.Reader
	cluster    *cluster.Cluster
	containers *containers.Store
	locality   *locality.Monitor
	dra        *dra.Tracker
	rejected   *rejected.Recorder
	// publisher is nil if nothing is published.
	publisher *nrt.Publisher
	// following keeps an older list of containers from reaching locality after a newer one.
	following sync.Mutex

	current atomic.Pointer[snapshot]
	// busySince is when the loop began its pass, in Unix nanoseconds, or zero while it waits.
	busySince atomic.Int64
	// These two belong to the loop.
	accountant nrt.Accountant
	excluder   excluder

	// wake rouses the loop. runtimeEvent does too, and says that the kubelet may follow without a sign.
	wake, runtimeEvent wake.Signal
	// written follows each write of the object.
	written wake.Signal
	// The others rouse the goroutines that work from its snapshots.
	refollow, relist, reprint, auditNow, auditLater wake.Signal
}

// New reads the hardware and starts to watch the other sources, until ctx ends.
// Nothing is published or judged before [Agent.Run].
func New(ctx context.Context, o Options) (*Agent, error) {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	a := &Agent{
		o: o, sources: newSources(o.Logger),
		wake: wake.New(), runtimeEvent: wake.New(), written: wake.New(),
		refollow: wake.New(), relist: wake.New(), reprint: wake.New(), auditNow: wake.New(), auditLater: wake.New(),
	}
	a.containers = containers.NewStore(func() {
		a.refollow.Raise()
		a.auditLater.Raise()
	})
	var err error
	if o.Cluster != nil {
		if a.cluster, err = cluster.Watch(ctx, o.Cluster, o.Node, a.wake.Raise); err != nil {
			return nil, err
		}
		options := dra.Options{Logger: o.Logger, OnChange: a.auditNow.Raise, NUMAAttributes: o.NUMAAttributes}
		if a.dra, err = dra.Start(ctx, o.Cluster, o.Node, options); err != nil {
			return nil, err
		}
	}
	machine, err := hardware.Discover(o.Sysfs)
	if err != nil {
		return nil, err
	}
	a.kubelet, err = kubelet.NewReader(ctx, o.PodResourcesSocket, kubelet.ConfigSource{
		URI: o.KubeletConfigURI, Dir: o.KubeletDir, Node: o.Node, Cluster: o.Cluster, TokenFile: o.TokenFile,
	}, a.wake.Raise)
	if err != nil {
		return nil, err
	}
	a.current.Store(firstSnapshot(o.Node, machine))
	a.metrics = newMetrics(a)
	if o.Cluster != nil && !o.NoPublish {
		if a.publisher, err = nrt.NewPublisher(o.Cluster, o.Node); err != nil {
			return nil, err
		}
		a.publisher.Wrote = func(took time.Duration, err error) {
			a.metrics.wrote(took, err)
			a.written.Raise()
		}
		a.publisher.Changed = func() { a.sources.set(query.SourcePublisher, "", a.publisher.Err()) }
	}
	a.declareSources()
	a.rejected = rejected.New(rejected.Options{Log: o.Log, Metrics: o.Metrics, Event: func(pod *corev1.Pod, reason, message string) {
		a.cluster.WarnPod(pod.Namespace, pod.Name, string(pod.UID), reason, message)
	}})
	a.locality = locality.Start(ctx, locality.Options{
		Machine: machine, Sysfs: o.Sysfs, Cgroupfs: o.Cgroupfs, EBPF: o.EBPF, Ledger: a.ledger, Logger: o.Logger, Metrics: o.Metrics,
	})
	if o.Metrics != nil {
		return a, errors.Join(o.Metrics.Register(state{a}), o.Metrics.Register(rejected.Largest(a.ledger)))
	}
	return a, nil
}

// ledger returns nil until the kubelet has been read.
func (a *Agent) ledger() *nrt.Ledger {
	if s := a.current.Load(); s.known {
		return s.ledger
	}
	return nil
}

func (a *Agent) declareSources() {
	for name, on := range map[string]bool{
		query.SourcePodResources:  true,
		query.SourceKubeletConfig: true,
		query.SourceCheckpoints:   a.o.KubeletDir != "",
		query.SourceAPIServer:     a.o.Cluster != nil,
		query.SourceNRI:           a.o.NRISocket != "",
		query.SourceCRI:           a.o.CRISocket != "",
		query.SourcePolicy:        a.o.Engine != nil,
		query.SourcePublisher:     a.publisher != nil,
	} {
		a.sources.declare(name, on)
	}
}

// Run publishes, admits and audits until ctx ends.
func (a *Agent) Run(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	if a.publisher != nil {
		all.Go(func() { a.publisher.Run(ctx) })
	} else if a.o.Print != nil {
		go a.print(ctx) // It may be blocked on its output, so nothing waits for it.
	}
	if a.o.NRISocket != "" {
		all.Go(func() { a.serveNRI(ctx) })
	}
	if a.o.CRISocket != "" {
		all.Go(func() { a.pollCRI(ctx) })
	}
	all.Go(func() { a.followPolicy(ctx) })
	all.Go(func() { a.followContainers(ctx) })
	all.Go(func() { a.audit(ctx) })
	a.loop(ctx)
}

func (a *Agent) print(ctx context.Context) {
	for a.reprint.Wait(ctx) {
		a.o.Print(a.current.Load().object)
	}
}

// followPolicy reports on each reload, and has a new set of rules applied to all that is there.
func (a *Agent) followPolicy(ctx context.Context) {
	var last policies.State
	for {
		state := a.o.Engine.State()
		a.sources.set(query.SourcePolicy, "revision "+state.Revision, state.Err)
		if state.Err != nil && (last.Err == nil || last.Err.Error() != state.Err.Error()) {
			a.cluster.WarnNode("PolicyRefused", state.Err.Error())
		}
		if state.Revision != last.Revision || state.InformerMode != last.InformerMode {
			a.wake.Raise()
			a.auditNow.Raise()
		}
		last = state
		select {
		case <-ctx.Done():
			return
		case <-a.o.Reloaded:
		}
	}
}

var errStarting = errors.New("not read yet")
