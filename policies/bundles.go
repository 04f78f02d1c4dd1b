package policies

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"

	"github.com/topokeeper/topokeeper/policies/internal/remote"
)

// downloadTimeout is how long [Load] waits for bundles.
const downloadTimeout = 30 * time.Second

// Export hands an event to the decision-log sinks of the OPA configuration. It never blocks.
// OPA fills an event's labels and erased itself, so ours go under its custom field.
func (e *Engine) Export(event Event) {
	if e.remote == nil {
		return
	}
	custom := map[string]any{}
	if len(event.Labels) > 0 {
		custom["labels"] = event.Labels
	}
	if len(event.Erased) > 0 {
		custom["erased"] = event.Erased
	}
	e.remote.Export(remote.Event{
		ID: event.DecisionID, Path: event.Path, Revision: event.Revision, Time: event.Timestamp,
		Input: event.Input, Result: event.Result, Custom: custom,
	})
}

// connect prepares a live engine's plugins. Until a bundle is downloaded, its saved copy stands in for it.
func (e *Engine) connect() (err error) {
	e.remote, err = remote.New(remote.Options{
		File:     e.options.OPAConfig,
		StateDir: e.options.StateDir,
		Logger:   e.options.Logger,
		Console:  os.Stderr,
		Metrics:  e.options.Metrics,
		Activate: e.activateBundle,
		Polled:   e.bundlePolled,
		Dropped:  e.metrics.exportsDropped.Inc,
		Policy: func() (*ast.Compiler, storage.Store) {
			set := e.current.Load().set
			return set.compiler, set.store
		},
	})
	if err != nil {
		return err
	}
	saved, _ := e.readLastGood() // Without a copy, the engine waits for the download.
	e.bundles, e.bundleErrs = map[string]remote.Bundle{}, map[string]error{}
	for _, name := range e.remote.Bundles() {
		e.bundles[name] = saved.Bundles[name]
	}
	return nil
}

func (s policySources) withBundles(bundles map[string]remote.Bundle) policySources {
	s.Bundles = bundles
	return s
}

func (s policySources) missingBundles() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Bundles)), func(name string) bool { return s.Bundles[name] != nil })
}

func (e *Engine) activateBundle(name string, b remote.Bundle) error {
	e.loading.Lock()
	defer e.loading.Unlock()
	// A server without ETags sends the same bundle at every poll.
	if maps.Equal(e.bundles[name], b) {
		return nil
	}
	bundles := maps.Clone(e.bundles)
	bundles[name] = b
	// The newest files may have been refused only for want of this bundle. If they
	// are still broken, the bundle joins the files in force.
	set, filesErr := e.attempt.compile(bundles)
	if filesErr != nil {
		if e.attempt.err == nil {
			return filesErr
		}
		var err error
		if set, err = compileSet(e.current.Load().set.sources.withBundles(bundles)); err != nil {
			return err
		}
	}
	e.bundles, e.attempt.err = bundles, filesErr
	delete(e.bundleErrs, name)
	e.accept(set)
	return nil
}

func (e *Engine) bundlePolled(name string, err error) {
	e.loading.Lock()
	defer e.loading.Unlock()
	if fmt.Sprint(err) == fmt.Sprint(e.bundleErrs[name]) {
		return
	}
	if e.bundleErrs[name] = err; err != nil {
		e.refuse(e.current.Load().set, err)
	} else {
		e.enforce(e.current.Load().set)
	}
}

// downloadBundles fetches each bundle once, and reports nothing to any service.
func downloadBundles(ctx context.Context, options Options) (map[string]remote.Bundle, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, downloadTimeout, fmt.Errorf("%s: no bundle after %s; check its service", options.OPAConfig, downloadTimeout))
	defer cancel()
	ctx, finish := context.WithCancelCause(ctx)
	defer finish(nil)
	complete := errors.New("complete")
	var mu sync.Mutex
	var names []string
	bundles := map[string]remote.Bundle{}
	client, err := remote.New(remote.Options{
		File:    options.OPAConfig,
		Logger:  options.Logger,
		Console: os.Stderr,
		Activate: func(name string, b remote.Bundle) error {
			mu.Lock()
			defer mu.Unlock()
			if bundles[name] = b; len(bundles) == len(names) {
				finish(complete)
			}
			return nil
		},
		Polled: func(_ string, err error) {
			if err != nil {
				finish(err)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	if names = client.Bundles(); len(names) == 0 {
		finish(complete)
	}
	if err := client.Start(ctx); err != nil {
		return nil, err
	}
	<-ctx.Done()
	client.Close()
	if err := context.Cause(ctx); !errors.Is(err, complete) {
		return nil, err
	}
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(bundles), nil
}
