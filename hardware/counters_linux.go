package hardware

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/topokeeper/topokeeper/hardware/internal/probes"
)

// ErrCountersFull means that [Counters] follows as many cgroups as it has room for.
var ErrCountersFull = probes.ErrFull

// Counters counts with eBPF what cgroups do. It is not safe for concurrent use.
type Counters struct {
	probes *probes.Probes
	ids    map[Cgroup]uint64
	// balancing is the sysctl that turns NUMA balancing on.
	balancing string
}

// Counts is what a cgroup has done since it was first followed. What cannot be counted is nil.
type Counts struct {
	// CPU is the time spent in each of [Machine.Zones].
	CPU []time.Duration
	// Migrations is how often a thread moved to another zone.
	Migrations *uint64
	// Balancing is nil while the kernel's NUMA balancing is off.
	Balancing *Balancing
}

// Balancing is the work of the kernel's NUMA balancer, which samples accesses to memory.
type Balancing struct{ LocalFaults, RemoteFaults, MigratedPages uint64 }

// StartCounters attaches the eBPF programs, with room for capacity cgroups.
// It fails only if none of them can run; see [Counters.Hooks].
func StartCounters(machine Machine, cgroups Cgroups, capacity int) (*Counters, error) {
	var mount unix.Statfs_t
	if err := unix.Statfs(cgroups.unified(), &mount); err != nil || mount.Type != unix.CGROUP2_SUPER_MAGIC {
		return nil, fmt.Errorf("no cgroup v2 hierarchy in %s; boot with systemd.unified_cgroup_hierarchy=1", cgroups.root)
	}
	var zones [][]int
	for _, zone := range machine.Zones {
		zones = append(zones, zone.CPUs)
	}
	loaded, err := probes.Load(zones, capacity)
	if err != nil {
		return nil, err
	}
	return &Counters{loaded, map[Cgroup]uint64{}, "/proc/sys/kernel/numa_balancing"}, nil
}

// Hooks names each kernel hook, with nil if it works and otherwise the reason.
func (c *Counters) Hooks() map[string]error { return maps.Clone(c.probes.Hooks) }

// CountsTime reports whether CPU time is counted in full, polling threads included.
func (c *Counters) CountsTime() bool { return c.probes.Hooks[probes.HookRunning] == nil }

// Follow starts counting for a cgroup, which must exist.
func (c *Counters) Follow(cgroup Cgroup) error {
	// A cgroup's ID is its directory's inode number.
	var ids []uint64
	top := filepath.Join(cgroup.fs.unified(), cgroup.path)
	err := filepath.WalkDir(top, func(dir string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			var stat unix.Stat_t
			if err = unix.Stat(dir, &stat); err == nil {
				ids = append(ids, stat.Ino)
				if stat.Nlink == 2 { // It has no subdirectory, so spare the listing.
					return fs.SkipDir
				}
			}
		}
		if dir != top && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if len(ids) == 0 {
		return fmt.Errorf("%s is not a cgroup", top)
	}
	if err := c.probes.Follow(ids[0], ids[1:]); err != nil {
		return err
	}
	c.ids[cgroup] = ids[0]
	return nil
}

// Forget drops a cgroup's counters, if it has any.
func (c *Counters) Forget(cgroup Cgroup) error {
	id, ok := c.ids[cgroup]
	if !ok {
		return nil
	}
	delete(c.ids, cgroup)
	return c.probes.Forget(id)
}

// Entries asks the kernel how many cgroups it counts for.
func (c *Counters) Entries() (int, error) { return c.probes.Entries() }

// Read returns the counts of every followed cgroup.
func (c *Counters) Read() (map[Cgroup]Counts, error) {
	all, err := c.probes.Read()
	if err != nil {
		return nil, err
	}
	mode, _ := os.ReadFile(c.balancing)
	balancing := len(mode) > 0 && mode[0] != '0'

	read := make(map[Cgroup]Counts, len(c.ids))
	for cgroup, id := range c.ids {
		totals := all[id]
		var counts Counts
		if c.probes.Hooks[probes.HookTime] == nil {
			counts.CPU = make([]time.Duration, len(totals.CPU))
			for zone, ns := range totals.CPU {
				counts.CPU[zone] = time.Duration(ns)
			}
		}
		if c.probes.Hooks[probes.HookMigrations] == nil {
			counts.Migrations = new(totals.Migrations)
		}
		if c.probes.Hooks[probes.HookFaults] == nil && balancing {
			counts.Balancing = &Balancing{totals.LocalFaults, totals.RemoteFaults, totals.MigratedPages}
		}
		read[cgroup] = counts
	}
	return read, nil
}

// Close detaches the programs.
func (c *Counters) Close() error { return c.probes.Close() }
