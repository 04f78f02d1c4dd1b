package policies

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/topokeeper/topokeeper/internal/queuedlog"
	"github.com/topokeeper/topokeeper/policies/internal/remote"
	"github.com/topokeeper/topokeeper/policies/internal/ruleset"
	"github.com/topokeeper/topokeeper/policies/internal/source"
)

//go:embed rules lib exclude
var builtinFiles embed.FS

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

// Rule describes a loaded rule.
type Rule struct {
	ID          string `json:"id"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	// Source is "builtin", or the file that defines the rule.
	Source string `json:"source"`
	// At gives the strongest action at each point where the rule can run, with the config applied.
	At map[Point]Action `json:"at"`
	// Scoped says that the config gives it other actions in some namespaces or on some nodes.
	Scoped bool `json:"scoped,omitempty"`
}

// Engine evaluates the built-in rules and the user's.
type Engine struct {
	options Options
	metrics *engineMetrics
	current atomic.Pointer[loadedSet]
	node    atomic.Pointer[preparedNode]
	// voidLog keeps a rule that fails for every container from flooding the log.
	voidLog *rate.Limiter

	denials denials

	excluding sync.Mutex
	excluded  map[string][]string

	// loading guards attempt, which is what was last read, whether or not it compiled, and the bundles.
	loading    sync.Mutex
	attempt    loadAttempt
	bundles    bundles
	bundleErrs map[string]error
	// fatal counts, by the name of its marker, how often loading a set killed an earlier process.
	fatal map[string]int64
	// warned holds the warnings that have been logged.
	warned []string

	// opaWarnings are about OPA's configuration.
	opaWarnings []string

	remote  *remote.Client
	stop    context.CancelFunc
	running sync.WaitGroup
}

// loadedSet is the set in force, and why it is not the newest.
type loadedSet struct {
	set *ruleset.Set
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
		err = e.downloadBundles(ctx)
	}
	if err != nil {
		return nil, err
	}
	set, err := ruleset.Compile(builtinFiles, e.bundles.join(sources))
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
	e.fatal = readMarkers(options.StateDir)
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
		Revision:        current.set.Revision,
		Ready:           current.set.Sources.Complete(),
		Err:             current.err,
		InformerMode:    current.set.Config.InformerMode,
		FingerprintRule: current.set.Config.FingerprintRule,
		Excludes:        len(current.set.Exclude) > 0,
		ExcludesPods:    current.set.ExcludeReadsPods,
	}
}

// Rules lists the rules in force, by id.
func (e *Engine) Rules() []Rule {
	set := e.set()
	var rules []Rule
	for _, r := range set.Rules {
		entry := set.Config.Rules[r.ID]
		rule := Rule{ID: r.ID, Title: r.Title, Description: r.Description, Source: r.Source, At: map[Point]Action{}, Scoped: len(entry.Scoped) > 0}
		for _, point := range r.Points() {
			rule.At[point] = r.Action(0, point, entry.For(point))
		}
		rules = append(rules, rule)
	}
	return rules
}

// RunsAt says whether any rule in force runs at a point. It costs one look-up.
func (e *Engine) RunsAt(point Point) bool { return len(e.set().At[point]) > 0 }

// Suspended lists the ids of the rules that are not being run for any pod, because they kept overrunning.
func (e *Engine) Suspended() []string {
	set, now := e.set(), time.Now()
	var ids []string
	for _, rule := range slices.Concat(set.Rules, set.Exclude) {
		if rule.Breaker.Suspended("", now) {
			ids = append(ids, rule.ID)
		}
	}
	return ids
}

// Warnings lists the likely mistakes in the set in force, and its expired exceptions. Each names its file and its fix.
func (e *Engine) Warnings() []string {
	set := e.set()
	warnings := slices.Concat(e.opaWarnings, set.Warnings)
	for _, exception := range set.Config.Exceptions {
		if exception.Expired(time.Now()) {
			warnings = append(warnings, fmt.Sprintf("%s:%d: the exception from rule %s (%s) expired at %s; remove or extend it",
				set.Sources.ConfigFile, exception.Line, exception.Rule, exception.Reason, exception.Expires.Format(time.RFC3339)))
		}
	}
	return warnings
}

// ResourcesWithoutZone returns the config's patterns, for [path.Match], of the resources whose devices need no zone.
func (e *Engine) ResourcesWithoutZone() []string { return e.set().Config.ResourcesWithoutZone }

// Schema returns the JSON schema of input, an [Input] or an [ExcludeInput], against which rules are compiled.
func Schema(input any) ([]byte, error) { return json.MarshalIndent(ruleset.Schema(input), "", "  ") }

func (e *Engine) set() *ruleset.Set { return e.current.Load().set }
