//go:build linux

// Package locality measures where containers run and where their memory is.
//
// It has no timer. Counters are read when somebody asks, and an answer is
// reused for a moment, so a node that nobody watches pays nothing in user space.
package locality

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/topokeeper/topokeeper/hardware"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/wake"
	"github.com/topokeeper/topokeeper/nrt"
)

// capacity is how many containers eBPF can count for at once.
const capacity = 4096

// Options configures a [Monitor].
type Options struct {
	// Zones are the machine's at the start. See [Monitor.SetZones].
	Zones           []nrt.Zone
	Sysfs, Cgroupfs string
	// EBPF is false to use the cgroup and sysfs counters alone.
	EBPF bool
	// Ledger returns nil while the kubelet is unknown.
	Ledger func() *nrt.Ledger
	// Unpinned names the pods that ask for a size of hugepages, and that the kubelet has charged to no zone.
	Unpinned func(resource string) []string
	Logger   *slog.Logger
	Metrics  prometheus.Registerer
	// TextMetrics leaves the containers' series to [Monitor.WriteMetrics].
	TextMetrics bool
}

// Container is a container that has started.
type Container struct {
	ID, Namespace, Pod, Name string
	// CgroupsPath is as the runtime gives it, in cgroupfs or systemd form.
	CgroupsPath string
}

// Monitor follows containers. Its methods are safe for concurrent use.
type Monitor struct {
	options  Options
	cgroups  *hardware.Cgroups // nil if there are none
	capacity int
	now      func() time.Time

	// Follow and SetZones store these, and the next call of apply takes them up.
	wanted      atomic.Pointer[[]Container]
	wantedZones atomic.Pointer[[]nrt.Zone]

	wake   wake.Signal
	source atomic.Pointer[query.Source]
	// loaded is closed once source is no longer that the programs are loading.
	loaded      chan struct{}
	closeLoaded sync.Once

	mu       sync.Mutex
	applied  *[]Container
	zones    *[]nrt.Zone
	counters *hardware.Counters // nil without eBPF
	followed map[string]*followed
	// named is what byName last returned, or nil.
	named    []*followed
	arrivals int
	refused  int
	readAt   time.Time
	// zoneUsage and hugepageSizes, the sizes in use, are as of zonesAt.
	zoneUsage     []hardware.Usage
	hugepageSizes []int64
	zonesAt       time.Time
}

// Start returns at once, and attaches the eBPF programs in the background until ctx ends.
// It never fails: [Monitor.Source] says what is missing.
func Start(ctx context.Context, options Options) *Monitor {
	return start(ctx, options, capacity, time.Now)
}

func start(ctx context.Context, options Options, capacity int, now func() time.Time) *Monitor {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	m := &Monitor{options: options, capacity: capacity, now: now, wake: wake.New(), loaded: make(chan struct{}), followed: map[string]*followed{}}
	m.Follow(nil)
	m.wantedZones.Store(&options.Zones)

	cgroups, err := hardware.OpenCgroups(options.Cgroupfs)
	if err == nil {
		m.cgroups = &cgroups
	} else {
		options.Logger.Warn("containers' CPU time, memory and cpusets cannot be read", "error", err)
	}
	switch {
	case !options.EBPF:
		m.setSource(query.Source{Name: query.SourceEBPF, Off: true, Detail: "turned off by --ebpf=false"})
	case err != nil:
		m.setSource(query.Source{Name: query.SourceEBPF, Detail: err.Error()})
	default:
		m.source.Store(&query.Source{Name: query.SourceEBPF, Detail: "the programs are still loading"})
		go m.count(ctx)
	}
	if options.Metrics != nil {
		options.Metrics.MustRegister(collector{m})
	}
	return m
}

func (m *Monitor) setSource(source query.Source) {
	m.source.Store(&source)
	m.closeLoaded.Do(func() { close(m.loaded) })
}

// Loaded is closed once the eBPF programs are attached, or are known not to be.
func (m *Monitor) Loaded() <-chan struct{} { return m.loaded }

// count keeps eBPF programs attached for the machine's present zones.
func (m *Monitor) count(ctx context.Context) {
	for m.countOn(ctx, m.wantedZones.Load()) {
		continue
	}
}

// countOn keeps the kernel's map in step with the containers. It returns true when the zones have changed.
func (m *Monitor) countOn(ctx context.Context, zones *[]nrt.Zone) bool {
	var machine hardware.Machine
	for _, zone := range *zones {
		machine.Zones = append(machine.Zones, hardware.Zone{KernelID: zone.KernelID, CPUs: zone.CPUs})
	}
	counters, err := hardware.StartCounters(machine, *m.cgroups, m.capacity)
	// The kernel's parsed types are garbage now, and an idle agent would keep them for minutes.
	debug.FreeOSMemory()
	if err != nil {
		m.options.Logger.Warn("running without eBPF counters", "error", err)
		m.setSource(query.Source{Name: query.SourceEBPF, Detail: err.Error()})
		return false
	}
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.counters = nil
		if err := counters.Close(); err != nil {
			m.options.Logger.Warn("eBPF counters did not detach", "error", err)
		}
	}()
	source := describe(counters)
	m.options.Logger.Info("eBPF counters are attached", "hooks", source.Detail)

	m.mu.Lock()
	if m.apply(); m.zones == zones {
		m.counters, m.applied = counters, nil
	}
	m.mu.Unlock()
	m.setSource(source)
	for m.wake.Raise(); m.wake.Wait(ctx); {
		m.mu.Lock()
		m.apply()
		changed := m.zones != zones
		m.mu.Unlock()
		if changed {
			return true
		}
	}
	return false
}

// describe names the hooks that work, and says why the others do not.
func describe(counters *hardware.Counters) query.Source {
	hooks := counters.Hooks()
	var working, notes []string
	for _, name := range slices.Sorted(maps.Keys(hooks)) {
		if hooks[name] == nil {
			working = append(working, name)
		} else {
			notes = append(notes, "no "+name+": "+hooks[name].Error())
		}
	}
	notes = slices.Insert(notes, 0, strings.Join(working, ", "))
	return query.Source{Name: query.SourceEBPF, OK: counters.CountsTime(), Detail: strings.Join(notes, "; ")}
}

// Source says whether eBPF counts CPU time, and why any hook does not work.
func (m *Monitor) Source() query.Source { return *m.source.Load() }

// Follow replaces the set of containers, and never blocks. The caller must not change containers afterwards.
func (m *Monitor) Follow(containers []Container) {
	m.wanted.Store(&containers)
	m.wake.Raise()
}

// SetZones follows a change of the machine, such as CPUs that came online, and never blocks.
// Counting then starts again from zero. The caller must not change zones afterwards.
func (m *Monitor) SetZones(zones []nrt.Zone) {
	same := func(a, b nrt.Zone) bool { return a.KernelID == b.KernelID && slices.Equal(a.CPUs, b.CPUs) }
	if !slices.EqualFunc(*m.wantedZones.Load(), zones, same) {
		m.wantedZones.Store(&zones)
		m.wake.Raise()
	}
}

// apply brings the monitor and the kernel's map up to the last calls of SetZones and Follow.
func (m *Monitor) apply() {
	if zones := m.wantedZones.Load(); zones != m.zones {
		// All that was measured is by zone position, and so is the kernel's map.
		m.zones, m.zonesAt, m.counters, m.applied = zones, time.Time{}, nil, nil
		clear(m.followed)
	}
	want := m.wanted.Load()
	if want == m.applied || m.cgroups == nil {
		return
	}
	m.applied, m.named = want, nil

	for _, c := range *want {
		if f := m.followed[c.ID]; f != nil && f.Container == c {
			f.listed = want
		}
	}
	for id, f := range m.followed {
		if f.listed == want {
			continue
		}
		delete(m.followed, id)
		if f.counted && m.counters != nil {
			if err := m.counters.Forget(f.cgroup); err != nil {
				m.options.Logger.Warn("a container's counters were not removed", "container", id, "error", err)
			}
		}
	}
	for _, c := range *want {
		f := m.followed[c.ID]
		if f == nil {
			cgroup, err := m.cgroups.Find(c.CgroupsPath)
			if err != nil {
				continue
			}
			m.arrivals++
			f = &followed{Container: c, cgroup: cgroup, arrival: m.arrivals, labels: textLabels(c)}
			m.followed[c.ID] = f
		}
		// One whose cgroup is absent, as in a sandboxed runtime, is tried again only when it is read.
		if !f.tried || f.refused {
			m.startCounting(f)
		}
	}
}

func (m *Monitor) startCounting(f *followed) {
	if f.counted || m.counters == nil {
		return
	}
	err := m.counters.Follow(f.cgroup)
	switch {
	case err == nil:
		f.counted, f.older, f.newer = true, mark{at: m.now()}, mark{at: m.now()}
	case errors.Is(err, hardware.ErrCountersFull):
		if !f.refused {
			f.refused = true
			m.refused++
			m.options.Logger.Warn("a container goes uncounted until another ends", "container", f.ID, "error", err, "limit", m.capacity)
		}
	case !f.tried && !errors.Is(err, fs.ErrNotExist):
		m.options.Logger.Warn("a container goes uncounted", "container", f.ID, "error", err)
	}
	f.tried = true
}
