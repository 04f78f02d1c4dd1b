package policies

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/topokeeper/topokeeper/internal/atomicfile"
	"github.com/topokeeper/topokeeper/policies/internal/remote"
	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// lastGoodFile is in the state directory.
const lastGoodFile = "policy.json"

// loadAttempt is one reading of the files, and what came of it.
type loadAttempt struct {
	sources policySources
	readErr error
	err     error
}

// readSources also returns the directories to watch. A live engine takes a missing config for an empty one, as NFD does.
func readSources(options Options, live bool) (sources policySources, dirs []string, err error) {
	sources = policySources{Dir: options.PolicyDir, ConfigFile: options.ConfigFile}
	var configErr error
	if options.ConfigFile != "" {
		sources.Config, configErr = source.ReadFile(options.ConfigFile)
		if live && errors.Is(configErr, fs.ErrNotExist) {
			configErr = nil
		}
	}
	if options.PolicyDir != "" {
		sources.Files, dirs, err = source.ReadDir(options.PolicyDir, options.ConfigFile, options.OPAConfig, options.StateDir)
	}
	return sources, dirs, errors.Join(configErr, err)
}

func (a loadAttempt) same(b loadAttempt) bool {
	return a.sources.Config == b.sources.Config && maps.Equal(a.sources.Files, b.sources.Files) && fmt.Sprint(a.readErr) == fmt.Sprint(b.readErr)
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
	if e.current.Load() != nil && attempt.same(e.attempt) {
		return dirs
	}
	set, err := attempt.compile(e.bundles)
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

func (a loadAttempt) compile(bundles map[string]remote.Bundle) (*policySet, error) {
	if a.readErr != nil {
		return nil, a.readErr
	}
	return compileSet(a.sources.withBundles(bundles))
}

func (e *Engine) accept(set *policySet) {
	// Saving comes first, so that a set that has been seen in force survives a kill.
	if err := e.saveLastGood(set.sources); err != nil {
		e.options.Logger.Warn("cannot save the policy for the next start", "error", err)
	}
	e.metrics.reloads.WithLabelValues("success").Inc()
	e.enforce(set)
	e.options.Logger.Info("policy loaded", "revision", set.revision, "rules", len(set.rules))
}

func (e *Engine) refuse(inForce *policySet, err error) {
	e.metrics.reloads.WithLabelValues("failure").Inc()
	e.enforce(inForce)
	e.options.Logger.Error("policy refused", "error", err, "revisionInForce", inForce.revision)
}

// enforce puts the set in force, with all that is wrong at the moment, and tells the owner.
func (e *Engine) enforce(set *policySet) {
	errs := []error{e.attempt.err}
	for _, name := range slices.Sorted(maps.Keys(e.bundles)) {
		if errs = append(errs, e.bundleErrs[name]); e.bundles[name] == nil && e.bundleErrs[name] == nil {
			errs = append(errs, fmt.Errorf("bundle %s: waiting for its first download", name))
		}
	}
	e.current.Store(&loadedSet{set: set, err: errors.Join(errs...)})
	if e.options.OnReload != nil {
		e.options.OnReload(e.State())
	}
}

// fallBack returns the best set to start with when the files are broken.
func (e *Engine) fallBack() *policySet {
	saved, err := e.readLastGood()
	if err == nil {
		var set *policySet
		if set, err = compileSet(saved.withBundles(e.bundles)); err == nil {
			return set
		}
	}
	if !errors.Is(err, fs.ErrNotExist) {
		e.options.Logger.Warn("cannot use the last good policy", "error", err)
	}
	// The saved bundles may be what is broken, after an upgrade. They are downloaded again.
	for name := range e.bundles {
		e.bundles[name] = nil
	}
	// If only the Rego is broken, the config's exclude-lists and actions still hold for the built-in rules.
	for _, config := range []string{e.attempt.sources.Config, ""} {
		if set, err := compileSet(policySources{ConfigFile: e.options.ConfigFile, Config: config, Bundles: e.bundles, fallback: true}); err == nil {
			return set
		}
	}
	return nil
}

func (e *Engine) readLastGood() (sources policySources, err error) {
	if e.options.StateDir == "" {
		return sources, fs.ErrNotExist
	}
	data, err := os.ReadFile(filepath.Join(e.options.StateDir, lastGoodFile))
	if err == nil {
		err = json.Unmarshal(data, &sources)
	}
	return sources, err
}

func (e *Engine) saveLastGood(sources policySources) error {
	if e.options.StateDir == "" || sources.fallback {
		return nil
	}
	data, err := json.Marshal(sources)
	if err != nil {
		return err
	}
	name := filepath.Join(e.options.StateDir, lastGoodFile)
	if old, err := os.ReadFile(name); err == nil && string(old) == string(data) {
		return nil
	}
	if err := os.MkdirAll(e.options.StateDir, 0o700); err != nil {
		return err
	}
	return atomicfile.Write(name, data, 0o600)
}
