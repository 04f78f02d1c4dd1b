package policies

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/internal/filelock"
	"github.com/topokeeper/topokeeper/policies/internal/ruleset"
	"github.com/topokeeper/topokeeper/policies/internal/statefile"
)

// The engine's files in the state directory.
const (
	lastGoodFile = "policy.json"
	// A marker is there, and locked, while a set is being compiled. Its size is the number of attempts that have not ended.
	markerPrefix = "loading-"
)

// deathsOfAGoodSet is how often the last good set may be loading at a death before it is blamed. A new set is blamed at once.
const deathsOfAGoodSet = 3

func (e *Engine) readLastGood() (sources ruleset.Sources, err error) {
	data, err := statefile.Read(e.options.StateDir, lastGoodFile)
	if err == nil {
		err = json.Unmarshal(data, &sources)
	}
	sources.Live = true
	return sources, err
}

func (e *Engine) saveLastGood(sources ruleset.Sources) error {
	if e.options.StateDir == "" || sources.Fallback {
		return nil
	}
	data, err := json.Marshal(sources)
	if err != nil || e.isLastGood(data) {
		return err
	}
	return statefile.Write(e.options.StateDir, lastGoodFile, data)
}

func (e *Engine) isLastGood(sources []byte) bool {
	saved, _ := statefile.Read(e.options.StateDir, lastGoodFile)
	return bytes.Equal(saved, sources)
}

// readMarkers returns the markers that dead processes left. It is called at the start only.
func readMarkers(stateDir string) map[string]int64 {
	deaths := map[string]int64{}
	entries, _ := os.ReadDir(stateDir) // With no directory there are no markers.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), markerPrefix) || !entry.Type().IsRegular() {
			continue
		}
		marker, err := os.Open(filepath.Join(stateDir, entry.Name()))
		if err != nil {
			continue
		}
		// During an upgrade, the other agent may be compiling the same set.
		if filelock.Try(marker) {
			if info, err := entry.Info(); err == nil && info.Size() > 0 {
				deaths[marker.Name()] = info.Size()
			}
		}
		_ = marker.Close()
	}
	return deaths
}

// markerName depends on the memory limit too, so that a set gets a new chance when that is raised.
func markerName(sources []byte) string {
	digest := sha256.Sum256(fmt.Appendln(slices.Clip(sources), debug.SetMemoryLimit(-1)))
	return fmt.Sprintf("%s%x", markerPrefix, digest[:8])
}

// markerRemoved forgets the markers that are gone, and says whether there were any.
func (e *Engine) markerRemoved() bool {
	before := len(e.fatal)
	maps.DeleteFunc(e.fatal, func(marker string, _ int64) bool {
		_, err := os.Stat(marker)
		return err != nil
	})
	return len(e.fatal) < before
}

// compile builds a set for a live engine, unless an earlier process was killed while it built the same one.
func (e *Engine) compile(sources ruleset.Sources) (*ruleset.Set, error) {
	if e.options.StateDir == "" || len(sources.Files)+len(sources.Bundles) == 0 || sources.Fallback {
		return ruleset.Compile(builtinFiles, sources)
	}
	data, err := json.Marshal(sources)
	if err != nil {
		return nil, err
	}
	marker := filepath.Join(e.options.StateDir, markerName(data))
	deaths := min(e.fatal[marker], deathsOfAGoodSet)
	if deaths == deathsOfAGoodSet || deaths > 0 && !e.isLastGood(data) {
		return nil, fmt.Errorf("topokeeper was killed while it loaded this set, probably for lack of memory; make the set smaller or raise the memory limit, or to try it again delete %s", marker)
	}
	// Without a marker, as on a full disk, the set is loaded all the same.
	_ = os.MkdirAll(e.options.StateDir, 0o700)
	if file, err := os.OpenFile(marker, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600); err == nil {
		defer file.Close()
		if filelock.Try(file) {
			_, _ = file.WriteString("x")
			defer os.Remove(marker)
		}
	}
	delete(e.fatal, marker)
	return ruleset.Compile(builtinFiles, sources)
}
