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

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/internal/history"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/queuedlog"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/plugin/internal/audit"
	"github.com/topokeeper/topokeeper/plugin/internal/cluster"
	"github.com/topokeeper/topokeeper/plugin/internal/containers"
	"github.com/topokeeper/topokeeper/plugin/internal/dra"
	"github.com/topokeeper/topokeeper/plugin/internal/evict"
	"github.com/topokeeper/topokeeper/plugin/internal/kubelet"
	"github.com/topokeeper/topokeeper/plugin/internal/locality"
	"github.com/topokeeper/topokeeper/plugin/internal/rejected"
	"github.com/topokeeper/topokeeper/plugin/internal/snapshot"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/input"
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
	auditor    *audit.Auditor
	evictor    *evict.Evictor
	// publisher is nil if nothing is published.
	publisher *nrt.Publisher
	handover  handover
	// following keeps an older list of containers from reaching locality after a newer one.
	following sync.Mutex

	current atomic.Pointer[state]
	// busySince is when the loop began its pass, in Unix nanoseconds, or zero while it waits.
	busySince atomic.Int64
	// These three belong to the loop.
	accountant nrt.Accountant
	excluder   excluder
	history    *history.Recorder

	// wake starts a pass of the loop. runtimeEvent does too, and says that the kubelet may follow without a sign.
	wake, runtimeEvent wake.Signal
	// denied carries each denied container to the evictor.
	denied chan *containers.Container
	// nriAnswered follows each attempt to connect to NRI.
	nriAnswered wake.Signal
	// written follows each write of the object.
	written wake.Signal
	// Each of these wakes one goroutine that works from the loop's results.
	containersChanged, listContainers, objectChanged wake.Signal
}

// state is the result of one pass of the loop. It does not change once it is stored.
type state struct {
	*snapshot.Snapshot
	// object keeps its address while its content is unchanged. counted is the pods under its fingerprint.
	object    *v1alpha2.NodeResourceTopology
	counted   []string
	excluded  input.Exclusions
	builtFrom ingredients
	// stale is why object may be out of date.
	stale error
	// kubeletRead is when the kubelet last listed its pods.
	kubeletRead time.Time
	// pendingConfig says that the kubelet's files were edited after it read them.
	pendingConfig string
}

var errStarting = errors.New("not read yet")

// New reads the hardware and starts to watch the other sources, until ctx ends.
// Nothing is published or judged before [Agent.Run].
func New(ctx context.Context, o Options) (*Agent, error) {
	if o.Engine == nil {
		var err error
		if o.Engine, err = policies.Load(ctx, policies.Options{Logger: o.Logger, Timeout: cmp.Or(o.PolicyTimeout, policies.DefaultTimeout)}); err != nil {
			return nil, err
		}
	}
	if o.Print == nil {
		o.Print = func(*v1alpha2.NodeResourceTopology) {}
	}
	return start(ctx, o)
}

// start is [New] without the defaults. [Probe] has no use for an engine.
func start(ctx context.Context, o Options) (*Agent, error) {
	o.Logger = queuedlog.New(cmp.Or(o.Logger, slog.New(slog.DiscardHandler)))
	machine, err := hardware.Discover(o.Sysfs)
	if err != nil {
		return nil, err
	}
	a := &Agent{
		o: o, metrics: newMetrics(o.Metrics), sources: newSources(o),
		wake: wake.New(), runtimeEvent: wake.New(), written: wake.New(), denied: make(chan *containers.Container, queuedDenials),
		nriAnswered: wake.New(), containersChanged: wake.New(), listContainers: wake.New(), objectChanged: wake.New(),
	}
	first := snapshot.First(&nrt.Reading{Node: o.Node, Machine: machine, KernelZoneNames: o.KernelZoneNames})
	a.current.Store(&state{Snapshot: first, stale: errStarting})
	a.reportHardware(machine)
	a.warnOfZoneNames(first.Ledger)
	a.auditor = a.newAuditor()
	a.containers = containers.NewStore(a.onContainersChanged)
	if err := a.connect(ctx); err != nil {
		return nil, err
	}
	event := func(pod *corev1.Pod, reason, message string) {
		a.cluster.WarnPod(pod.Namespace, pod.Name, string(pod.UID), reason, message)
	}
	a.rejected = rejected.New(rejected.Options{Log: o.Log, Metrics: o.Metrics, Event: event})
	a.history = history.NewRecorder(o.Log)
	a.evictor = evict.New(evict.Options{Evict: a.cluster.Evict, Event: event, Log: o.Log, Logger: o.Logger, Metrics: o.Metrics})
	a.locality = locality.Start(ctx, locality.Options{
		Zones: first.Ledger.Zones, Sysfs: o.Sysfs, Cgroupfs: o.Cgroupfs, EBPF: o.EBPF, Logger: o.Logger, Metrics: o.Metrics,
		Ledger: a.ledger, Unpinned: func(resource string) []string { return a.current.Load().Unpinned(resource) }, TextMetrics: o.TextMetrics,
	})
	if o.Metrics != nil {
		return a, errors.Join(o.Metrics.Register(collector{a}), o.Metrics.Register(rejected.Largest(a.ledger)))
	}
	return a, nil
}

// connect makes the clients of the kubelet and the API server. It waits for neither.
func (a *Agent) connect(ctx context.Context) (err error) {
	o := &a.o
	a.kubelet, err = kubelet.NewReader(ctx, kubelet.Options{
		Socket: o.PodResourcesSocket, DeviceDir: o.DevicePluginsDir, StateDir: o.StateDir,
		Config: kubelet.ConfigSource{
			URI: o.KubeletConfigURI, Dir: o.KubeletDir, File: o.KubeletConfigFile, DropIns: o.KubeletConfigDir,
			Node: o.Node, Cluster: o.Cluster, TokenFile: o.TokenFile, CAFile: o.KubeletCAFile, ViaProxy: o.KubeletConfigViaProxy,
		},
	}, a.wake.Raise)
	if err != nil || o.Cluster == nil {
		return err
	}
	if a.cluster, err = cluster.Watch(ctx, o.Cluster, o.Node, a.wake.Raise); err != nil {
		return err
	}
	options := dra.Options{Logger: o.Logger, OnChange: a.auditor.AuditAll, NUMAAttributes: o.NUMAAttributes}
	if a.dra, err = dra.Start(ctx, o.Cluster, o.Node, options); err != nil || o.NoPublish {
		return err
	}
	if a.publisher, err = nrt.NewPublisher(o.Cluster, o.Node); err != nil {
		return err
	}
	a.publisher.Wrote = func(took time.Duration, err error) {
		a.metrics.wrote(took, err)
		a.written.Raise()
		a.yieldToLocklessAgent(ctx)
	}
	a.publisher.Changed = func() { a.sources.set(query.SourcePublisher, "", a.publisher.Err()) }
	return nil
}

// ledger returns nil until the kubelet has been read.
func (a *Agent) ledger() *nrt.Ledger {
	if s := a.current.Load(); s.Known {
		return s.Ledger
	}
	return nil
}

// Run publishes, admits and audits until ctx ends.
func (a *Agent) Run(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	if a.publisher == nil {
		go a.print(ctx) // It may be blocked on its output, so nothing waits for it.
	}
	if a.o.NRISocket != "" {
		all.Go(func() { a.serveNRI(ctx) })
	}
	if a.o.CRISocket != "" {
		all.Go(func() { a.pollCRI(ctx) })
	}
	all.Go(func() { a.takeCharge(ctx) })
	all.Go(func() { a.followNamespaces(ctx) })
	all.Go(func() { a.followPolicy(ctx) })
	all.Go(func() { a.followContainers(ctx) })
	all.Go(func() { a.audit(ctx) })
	all.Go(func() { a.evictDenied(ctx) })
	a.loop(ctx)
}

func (a *Agent) print(ctx context.Context) {
	for a.objectChanged.Wait(ctx) {
		a.o.Print(a.current.Load().object)
	}
}

// reevaluate has the exclude rules and the audit rules run again.
func (a *Agent) reevaluate() {
	a.wake.Raise()
	a.auditor.AuditAll()
}

func (a *Agent) followNamespaces(ctx context.Context) {
	if a.cluster != nil {
		a.cluster.WatchNamespaces(ctx, a.o.Logger, a.reevaluate)
	}
}

// followPolicy reports on each reload, and has a new set of rules applied to all that is there.
func (a *Agent) followPolicy(ctx context.Context) {
	var last policies.State
	for {
		now := a.o.Engine.State()
		a.sources.set(query.SourcePolicy, "revision "+now.Revision, now.Err)
		if now.Err != nil && (last.Err == nil || last.Err.Error() != now.Err.Error()) {
			a.cluster.WarnNode("PolicyRefused", now.Err.Error())
		}
		if now.Revision != last.Revision || now.InformerMode != last.InformerMode || now.FingerprintRule != last.FingerprintRule {
			a.reevaluate()
		}
		last = now
		select {
		case <-ctx.Done():
			return
		case <-a.o.Reloaded:
		}
	}
}
