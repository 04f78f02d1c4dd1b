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

func newSources(o Options) *sources {
	s := &sources{logger: o.Logger, byName: map[string]query.Source{}}
	for name, on := range map[string]bool{
		query.SourceHardware:      true,
		query.SourcePodResources:  true,
		query.SourceKubeletConfig: true,
		query.SourceCheckpoints:   o.KubeletDir != "",
		query.SourceAPIServer:     o.Cluster != nil,
		query.SourceNRI:           o.NRISocket != "",
		query.SourceCRI:           o.CRISocket != "",
		query.SourcePolicy:        o.Engine != nil,
		query.SourcePublisher:     o.Cluster != nil && !o.NoPublish,
	} {
		s.byName[name] = query.Source{Name: name, Off: true}
		if on {
			s.byName[name] = query.Source{Name: name, Detail: errStarting.Error()}
		}
	}
	return s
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
