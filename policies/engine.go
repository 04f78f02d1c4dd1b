package policies

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/topokeeper/topokeeper/internal/queuedlog"
	"github.com/topokeeper/topokeeper/policies/internal/remote"
	"github.com/topokeeper/topokeeper/policies/internal/sandbox"
	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// DefaultTimeout is the time that a live engine gives the rules of one decision.
const DefaultTimeout = 250 * time.Millisecond

// offlineTimeout is the same for [Load], where nothing waits and the machine may be busy.
const offlineTimeout = 5 * time.Second

// Options configure an [Engine]. All are optional.
type Options struct {
	// PolicyDir holds users' Rego and data files.
	PolicyDir string
	// ConfigFile holds exclude-lists and the rules' actions.
	ConfigFile string
	// OPAConfig is a file of OPA's own configuration. It is read once.
	OPAConfig string
	// StateDir is where [Start] keeps the last good set.
	StateDir string
	// Namespace is the program's own, which is exempt by default.
	Namespace string
	Timeout   time.Duration
	Logger    *slog.Logger
	Metrics   prometheus.Registerer
	// OnReload is called after every attempt of a live engine to load a set, good or bad, one
	// call at a time. The first comes before Start returns. It must not block.
	OnReload func(State)
}

// State describes the set of rules in force.
type State struct {
	Revision string
	// Ready is false while rules are missing: nothing good was ever loaded, or a bundle has yet to arrive.
	Ready bool
	// Err is why the newest set was refused, or why the engine is not ready.
	Err error
	// InformerMode is Dedicated or Shared.
	InformerMode string
	// FingerprintRule is released, master or all.
	FingerprintRule string
	// Excludes says that an exclude rule or list is loaded, and ExcludesPods that it needs [ExcludeInput.Pods].
	Excludes, ExcludesPods bool
}

// Engine evaluates the built-in rules and the user's.
type Engine struct {
	options Options
	metrics *engineMetrics
	current atomic.Pointer[loadedSet]
	node    atomic.Pointer[preparedNode]
	// voidLog keeps a rule that fails for every container from flooding the log.
	voidLog *rate.Limiter

	excluding sync.Mutex
	excluded  map[string][]string

	// loading guards attempt, which is what was last read, whether or not it compiled, and the bundles.
	loading    sync.Mutex
	attempt    loadAttempt
	bundles    map[string]remote.Bundle
	bundleErrs map[string]error

	remote  *remote.Client
	stop    context.CancelFunc
	running sync.WaitGroup
}

// loadedSet is the set in force, and why it is not the newest.
type loadedSet struct {
	set *policySet
	err error
}

func newEngine(options Options, timeout time.Duration) *Engine {
	options.Timeout = cmp.Or(max(options.Timeout, 0), timeout)
	options.Logger = queuedlog.New(cmp.Or(options.Logger, slog.New(slog.DiscardHandler)))
	e := &Engine{options: options, voidLog: rate.NewLimiter(rate.Every(10*time.Second), 10), stop: func() {}}
	e.metrics = newEngineMetrics(e)
	return e
}

// Load compiles the rules once, and fails if anything is wrong with them. Of OPA's configuration it uses only the bundles.
func Load(ctx context.Context, options Options) (*Engine, error) {
	e := newEngine(options, offlineTimeout)
	sources, _, err := readSources(options, false)
	if err == nil && options.OPAConfig != "" {
		sources.Bundles, err = downloadBundles(ctx, e.options)
	}
	if err != nil {
		return nil, err
	}
	set, err := compileSet(sources)
	if err != nil {
		return nil, err
	}
	e.current.Store(&loadedSet{set: set})
	return e, e.metrics.register(options.Metrics)
}

// Start returns an engine that follows its files until ctx ends, and its bundles until it is closed.
// Broken rules and a bundle server that is down are no error here: [Engine.State] reports them.
func Start(ctx context.Context, options Options) (*Engine, error) {
	e := newEngine(options, DefaultTimeout)
	if options.OPAConfig != "" {
		if err := e.connect(); err != nil {
			return nil, err
		}
	}
	if e.reload(); e.current.Load() == nil {
		return nil, e.attempt.err
	}
	if err := e.metrics.register(options.Metrics); err != nil {
		return nil, err
	}
	if e.remote != nil {
		if err := e.remote.Start(ctx); err != nil {
			return nil, err
		}
	}
	ctx, e.stop = context.WithCancel(ctx)
	if options.PolicyDir != "" || options.ConfigFile != "" {
		e.running.Go(func() { source.Watch(ctx, []string{options.PolicyDir, options.ConfigFile}, e.reload) })
	}
	return e, nil
}

// Close stops reloading and sends the events that [Engine.Export] still holds. The engine goes on deciding.
func (e *Engine) Close() error {
	e.stop()
	e.running.Wait()
	if e.remote != nil {
		e.remote.Close()
	}
	return nil
}

// State describes the set in force.
func (e *Engine) State() State {
	current := e.current.Load()
	return State{
		Revision:        current.set.revision,
		Ready:           current.set.sources.complete(),
		Err:             current.err,
		InformerMode:    current.set.settings.informerMode,
		FingerprintRule: current.set.settings.fingerprintRule,
		Excludes:        len(current.set.exclude) > 0,
		ExcludesPods:    current.set.readsPods,
	}
}

// Rules lists the rules in force, by id.
func (e *Engine) Rules() []Rule {
	var rules []Rule
	for _, compiled := range e.current.Load().set.rules {
		rule := compiled.Rule
		rule.At = maps.Clone(rule.At)
		rules = append(rules, rule)
	}
	return rules
}

// RunsAt says whether any rule in force runs at a point. It costs one look-up.
func (e *Engine) RunsAt(point Point) bool { return len(e.current.Load().set.at[point]) > 0 }

// Suspended lists the ids of the rules that are not being run because they kept overrunning.
func (e *Engine) Suspended() []string {
	set, now := e.current.Load().set, time.Now()
	var ids []string
	for _, rules := range [][]*compiledRule{set.rules, set.exclude} {
		for _, rule := range rules {
			if rule.breaker.Suspended(now) {
				ids = append(ids, rule.ID)
			}
		}
	}
	return ids
}

func (e *Engine) noteVoid(rule *compiledRule, err error) {
	cause := "error"
	switch {
	case errors.Is(err, sandbox.ErrSuspended):
		cause = "suspended"
	case errors.Is(err, sandbox.ErrTime), errors.Is(err, sandbox.ErrMemory):
		cause = "overrun"
	}
	e.metrics.voids.WithLabelValues(rule.ID, cause).Inc()
	if cause == "overrun" && rule.breaker.Suspended(time.Now()) {
		e.options.Logger.Error("rule suspended after repeated overruns", "rule", rule.ID, "for", sandbox.Suspension, "cause", err)
	} else if cause != "suspended" && e.voidLog.Allow() {
		e.options.Logger.Warn("rule gave no answer", "rule", rule.ID, "cause", clipMessage(err.Error()))
	}
}
