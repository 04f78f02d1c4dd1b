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
	"github.com/topokeeper/topokeeper/policies/internal/ruleset"
)

// downloadTimeout is how long [Load] waits for bundles.
const downloadTimeout = 30 * time.Second

// bundles holds the files and the revision of each configured bundle. The files are nil until it arrives.
type bundles struct {
	files     map[string]remote.Bundle
	revisions map[string]string
}

// with returns a copy in which one bundle is replaced.
func (b bundles) with(name, revision string, files remote.Bundle) bundles {
	next := bundles{map[string]remote.Bundle{}, map[string]string{}}
	maps.Copy(next.files, b.files)
	maps.Copy(next.revisions, b.revisions)
	if next.files[name] = files; files != nil {
		next.revisions[name] = revision
	}
	return next
}

// join returns sources with these bundles in place of its own.
func (b bundles) join(sources ruleset.Sources) ruleset.Sources {
	sources.Bundles, sources.BundleRevisions = b.files, b.revisions
	return sources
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
			set := e.set()
			return set.Compiler, set.Store
		},
	})
	if err != nil {
		return err
	}
	saved, _ := e.readLastGood() // Without a copy, the engine waits for the download.
	e.bundleErrs, e.opaWarnings = map[string]error{}, e.remote.Warnings
	for _, name := range e.remote.Bundles() {
		e.bundles = e.bundles.with(name, saved.BundleRevisions[name], saved.Bundles[name])
	}
	return nil
}

func (e *Engine) activateBundle(name, revision string, b remote.Bundle) error {
	e.loading.Lock()
	defer e.loading.Unlock()
	// A server without ETags sends the same bundle at every poll.
	if maps.Equal(e.bundles.files[name], b) && e.bundles.revisions[name] == revision {
		return nil
	}
	next := e.bundles.with(name, revision, b)
	// The newest files may have been refused only for want of this bundle. If they
	// are still broken, the bundle joins the files in force.
	set, filesErr := e.compileAttempt(e.attempt, next)
	if filesErr != nil {
		if e.attempt.err == nil {
			return filesErr
		}
		var err error
		if set, err = e.compile(next.join(e.set().Sources)); err != nil {
			return err
		}
	}
	e.bundles, e.attempt.err = next, filesErr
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
		e.refuse(e.set(), err)
	} else {
		e.enforce(e.set())
	}
}

// downloadBundles fetches each bundle once, and reports nothing to any service. A server that is busy or down is asked again until the deadline.
func (e *Engine) downloadBundles(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, downloadTimeout, fmt.Errorf("%s: no bundle after %s; check its service", e.options.OPAConfig, downloadTimeout))
	defer cancel()
	ctx, finish := context.WithCancelCause(ctx)
	defer finish(nil)
	complete := errors.New("complete")
	var mu sync.Mutex
	var names []string
	var got bundles
	failures := map[string]error{}
	client, err := remote.New(remote.Options{
		File:    e.options.OPAConfig,
		Logger:  e.options.Logger,
		Console: os.Stderr,
		Activate: func(name, revision string, b remote.Bundle) error {
			mu.Lock()
			defer mu.Unlock()
			if got = got.with(name, revision, b); len(got.files) == len(names) {
				finish(complete)
			}
			return nil
		},
		Polled: func(name string, err error) {
			mu.Lock()
			defer mu.Unlock()
			if ctx.Err() != nil {
				return
			}
			if err == nil || remote.Transient(err) {
				failures[name] = err
			} else {
				finish(err)
			}
		},
	})
	if err != nil {
		return err
	}
	if names = client.Bundles(); len(names) == 0 {
		finish(complete)
	}
	if err := client.Start(ctx); err != nil {
		return err
	}
	<-ctx.Done()
	client.Close()
	mu.Lock()
	defer mu.Unlock()
	if err := context.Cause(ctx); !errors.Is(err, complete) {
		return client.Explain(errors.Join(append(slices.Collect(maps.Values(failures)), err)...))
	}
	e.bundles, e.opaWarnings = got, client.Warnings
	return nil
}
