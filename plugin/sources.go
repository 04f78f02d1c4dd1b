//go:build linux

package plugin

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/topokeeper/topokeeper/internal/query"
)

// sources holds the state of each thing that the agent depends on, and logs it when it changes, not at each retry.
type sources struct {
	logger *slog.Logger
	mu     sync.Mutex
	byName map[string]query.Source
}

func newSources(logger *slog.Logger) *sources {
	return &sources{logger: logger, byName: map[string]query.Source{}}
}

func (s *sources) declare(name string, on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	source := query.Source{Name: name, Off: !on}
	if on {
		source.Detail = errStarting.Error()
	}
	s.byName[name] = source
}

// set ignores a source that is off.
func (s *sources) set(name, note string, err error) {
	next := query.Source{Name: name, OK: err == nil, Detail: note}
	if err != nil {
		next.Detail = err.Error()
	}
	s.mu.Lock()
	last := s.byName[name]
	if !last.Off {
		s.byName[name] = next
	}
	s.mu.Unlock()
	switch {
	case last.Off || last == next:
	case next.OK:
		s.logger.Info("source is up", "source", name, "detail", note)
	case last.OK || last.Detail == errStarting.Error() || name == query.SourcePublisher:
		s.logger.Warn("source is down", "source", name, "error", err)
	}
}

func (s *sources) ok(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byName[name].OK
}

func (a *Agent) allSources() []query.Source {
	a.sources.mu.Lock()
	all := slices.Collect(maps.Values(a.sources.byName))
	a.sources.mu.Unlock()
	all = append(all, a.locality.Source())
	slices.SortFunc(all, func(a, b query.Source) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
