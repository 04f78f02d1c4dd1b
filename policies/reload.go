package policies

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/topokeeper/topokeeper/policies/internal/ruleset"
	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// loadAttempt is one reading of the files, and what came of it.
type loadAttempt struct {
	sources ruleset.Sources
	readErr error
	err     error
}

// readSources also returns the directories to watch. A live engine takes a missing config for an empty one, as NFD does.
func readSources(options Options, live bool) (sources ruleset.Sources, dirs []string, err error) {
	sources = ruleset.Sources{Dir: options.PolicyDir, ConfigFile: options.ConfigFile, Live: live}
	var configErr error
	if options.ConfigFile != "" {
		sources.Config, configErr = source.ReadFile(options.ConfigFile)
		if live && errors.Is(configErr, fs.ErrNotExist) {
			configErr = nil
		}
	}
	if options.PolicyDir != "" {
		var tree source.Tree
		tree, err = source.ReadDir(options.PolicyDir, options.ConfigFile, options.OPAConfig, options.StateDir)
		sources.Files, sources.Skipped, dirs = tree.Files, tree.Skipped, tree.Dirs
	}
	return sources, dirs, errors.Join(configErr, err)
}

func (a loadAttempt) same(b loadAttempt) bool {
	return a.sources.Config == b.sources.Config && maps.Equal(a.sources.Files, b.sources.Files) &&
		slices.Equal(a.sources.Skipped, b.sources.Skipped) && fmt.Sprint(a.readErr) == fmt.Sprint(b.readErr)
}

// reload puts the files in force if they have changed and are good. It returns the directories to watch.
func (e *Engine) reload() (dirs []string) {
	e.loading.Lock()
	defer e.loading.Unlock()
	read := func() (a loadAttempt) {
		a.sources, dirs, a.readErr = readSources(e.options, true)
		return a
	}
	attempt := read()
	// Two readings that agree did not straddle an update.
	for previous, tries := e.attempt, 0; !attempt.same(previous) && tries < 5; tries++ {
		previous, attempt = attempt, read()
	}
	if e.current.Load() != nil && attempt.same(e.attempt) && !e.markerRemoved() {
		e.logWarnings() // An exception may have expired.
		return dirs
	}
	set, err := e.compileAttempt(attempt, e.bundles)
	e.attempt, e.attempt.err = attempt, err
	if err == nil {
		e.accept(set)
	} else if current := e.current.Load(); current != nil {
		e.refuse(current.set, err)
	} else if set := e.fallBack(); set != nil {
		e.refuse(set, err)
	}
	return dirs
}

func (e *Engine) compileAttempt(a loadAttempt, b bundles) (*ruleset.Set, error) {
	if a.readErr != nil {
		return nil, a.readErr
	}
	return e.compile(b.join(a.sources))
}

func (e *Engine) accept(set *ruleset.Set) {
	// Saving comes first, so that a set that has been seen in force survives a kill.
	if err := e.saveLastGood(set.Sources); err != nil {
		e.options.Logger.Warn("cannot save the policy for the next start", "error", err)
	}
	e.metrics.reloads.WithLabelValues("success").Inc()
	e.enforce(set)
	e.options.Logger.Info("policy loaded", "revision", set.Revision, "rules", len(set.Rules))
	e.logWarnings()
}

// logWarnings logs each warning when it appears.
func (e *Engine) logWarnings() {
	warnings := e.Warnings()
	for _, warning := range warnings {
		if !slices.Contains(e.warned, warning) {
			e.options.Logger.Warn("policy warning", "warning", warning)
		}
	}
	e.warned = warnings
}

func (e *Engine) refuse(inForce *ruleset.Set, err error) {
	e.metrics.reloads.WithLabelValues("failure").Inc()
	e.enforce(inForce)
	e.options.Logger.Error("policy refused", "error", err, "revisionInForce", inForce.Revision)
}

// enforce puts the set in force, with all that is wrong at the moment, and tells the owner.
func (e *Engine) enforce(set *ruleset.Set) {
	errs := []error{e.attempt.err}
	for _, name := range slices.Sorted(maps.Keys(e.bundles.files)) {
		if errs = append(errs, e.bundleErrs[name]); e.bundles.files[name] == nil && e.bundleErrs[name] == nil {
			errs = append(errs, fmt.Errorf("bundle %s: waiting for its first download", name))
		}
	}
	e.current.Store(&loadedSet{set: set, err: errors.Join(errs...)})
	if e.options.OnReload != nil {
		e.options.OnReload(e.State())
	}
}

// fallBack returns the best set to start with when the files are broken.
func (e *Engine) fallBack() *ruleset.Set {
	saved, err := e.readLastGood()
	if err == nil {
		var set *ruleset.Set
		if set, err = e.compile(e.bundles.join(saved)); err == nil {
			return set
		}
	}
	if !errors.Is(err, fs.ErrNotExist) {
		e.options.Logger.Warn("cannot use the last good policy", "error", err)
	}
	e.bundles = bundles{files: maps.Clone(e.bundles.files)}
	// The saved bundles may be what is broken, after an upgrade. They are downloaded again.
	for name := range e.bundles.files {
		e.bundles.files[name] = nil
	}
	// If only the Rego is broken, the config's exclude-lists and actions still hold for the built-in rules.
	for _, config := range []string{e.attempt.sources.Config, ""} {
		if set, err := e.compile(e.bundles.join(ruleset.Sources{ConfigFile: e.options.ConfigFile, Config: config, Fallback: true, Live: true})); err == nil {
			return set
		}
	}
	return nil
}
