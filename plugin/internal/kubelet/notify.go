package kubelet

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/fsnotify/fsnotify"
)

// notify calls changed whenever the kubelet replaces a state file in dir or devices, until ctx ends.
func notify(ctx context.Context, dir, devices string, changed func()) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watching %s: %w; raise fs.inotify.max_user_instances", dir, err)
	}
	// The files are replaced by rename, so their directories are watched.
	if err := watcher.Add(dir); err != nil {
		watcher.Close()
		return fmt.Errorf("watching %s: %w; mount the kubelet's directory, or set --kubelet-state-dir to \"\"", dir, err)
	}
	// If this one is missing and lies in dir, its creation is an event there.
	addDevices := func() { _ = watcher.Add(devices) }
	addDevices()
	go func() {
		defer watcher.Close()
		for {
			select {
			case <-ctx.Done():
				return
			case <-watcher.Errors: // Events were lost.
				changed()
			case event := <-watcher.Events:
				switch filepath.Base(event.Name) {
				case deviceDir:
					addDevices()
					changed()
				case cpuFile, memoryFile, deviceFile:
					changed()
				}
			}
		}
	}()
	return nil
}
