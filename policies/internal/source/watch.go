package source

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// quietTime lets an editor or a copy finish before its files are read.
	quietTime = 100 * time.Millisecond
	// Polling covers what inotify misses, and replaces it on a node that has used up its watches.
	slowPoll = 30 * time.Second
	fastPoll = time.Second
)

// Watch calls read at once and whenever something may have changed, until ctx ends.
// It watches the paths, which need not exist, and the directories that read last returned.
func Watch(ctx context.Context, paths []string, read func() (dirs []string)) {
	w := &watch{}
	for _, name := range paths {
		if name != "" {
			w.paths = append(w.paths, absolute(name))
		}
	}
	var events <-chan fsnotify.Event
	var errs <-chan error
	if watcher, err := fsnotify.NewWatcher(); err == nil {
		defer watcher.Close()
		w.watcher, events, errs = watcher, watcher.Events, watcher.Errors
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	var first time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-errs:
			timer.Reset(quietTime)
		case event := <-events:
			if !w.concerns(event.Name) {
				continue
			}
			if first.IsZero() {
				first = time.Now()
			}
			// A directory that never goes quiet must not put the reload off for ever.
			if time.Since(first) < fastPoll {
				timer.Reset(quietTime)
			}
		case <-timer.C:
			first = time.Time{}
			timer.Reset(w.follow(read()))
		}
	}
}

type watch struct {
	watcher *fsnotify.Watcher
	// Any entry of dirs matters. In the parents of paths, only those paths do.
	paths, dirs, targets []string
}

func (w *watch) concerns(name string) bool {
	return slices.Contains(w.targets, name) || slices.Contains(w.dirs, filepath.Dir(name)) || strings.HasPrefix(filepath.Base(name), "..")
}

// follow moves the watches to dirs and returns how long to wait before reading again.
func (w *watch) follow(dirs []string) time.Duration {
	if w.watcher == nil {
		return fastPoll
	}
	w.dirs, w.targets = nil, nil
	for _, dir := range dirs {
		w.dirs = append(w.dirs, resolved(dir))
	}
	wanted := slices.Clone(w.dirs)
	for _, name := range w.paths {
		for _, target := range []string{filepath.Join(resolved(filepath.Dir(name)), filepath.Base(name)), resolved(name)} {
			w.targets = append(w.targets, target)
			wanted = append(wanted, filepath.Dir(target))
		}
	}
	watched := w.watcher.WatchList()
	for _, dir := range watched {
		if !slices.Contains(wanted, dir) {
			_ = w.watcher.Remove(dir) // It fails only if the directory has gone.
		}
	}
	wait := slowPoll
	for _, dir := range wanted {
		if slices.Contains(watched, dir) {
			continue
		}
		if w.watcher.Add(dir) != nil {
			wait = min(wait, fastPoll)
		} else {
			// It may have changed between the read and the watch.
			wait = quietTime
		}
	}
	return wait
}

func absolute(name string) string {
	if abs, err := filepath.Abs(name); err == nil {
		return abs
	}
	return name
}

// resolved gives a directory one name, since inotify keeps one watch for all of its names.
func resolved(name string) string {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	return absolute(name)
}
