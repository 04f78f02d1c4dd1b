//go:build linux

package probes

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// ErrFull means that as many cgroups are followed as there is room for.
var ErrFull = errors.New("the eBPF map of containers is full")

// The words of struct totals.
const (
	migrations = iota
	localFaults
	remoteFaults
	migratedPages
	firstZone
)

// Totals is what a cgroup has done since it was first followed. No figure ever falls.
type Totals struct {
	// CPU is nanoseconds by zone.
	CPU                                                  []uint64
	Migrations, LocalFaults, RemoteFaults, MigratedPages uint64
}

// Follow starts counting for the cgroup with this ID and all below it.
// below has the IDs of those that exist already.
func (p *Probes) Follow(id uint64, below []uint64) error {
	err := p.maps.Followed.Update(id, make([]uint64, firstZone+p.zones), ebpf.UpdateNoExist)
	if errors.Is(err, unix.E2BIG) {
		return ErrFull
	} else if err != nil {
		return err
	}
	p.floors[id] = make([]uint64, p.zones)
	if p.Hooks[HookRunning] != nil {
		return nil
	}
	// A thread that is already polling got its CPU as a stranger, and may never give it up.
	tabs, err := p.tabs()
	for cpu, tab := range tabs {
		if (tab.Leaf == id || slices.Contains(below, tab.Leaf)) && (tab.Owner != id || tab.Owed >= 0) {
			err = errors.Join(err, p.visit(cpu))
		}
	}
	if err != nil {
		return errors.Join(err, p.Forget(id))
	}
	return nil
}

// Forget drops a cgroup's counters.
func (p *Probes) Forget(id uint64) error {
	delete(p.floors, id)
	return p.maps.Followed.Delete(id)
}

// Entries counts the cgroups in the kernel's map.
func (p *Probes) Entries() (int, error) {
	var id uint64
	err := p.maps.Followed.NextKey(nil, &id)
	n := 0
	for ; err == nil; n++ {
		err = p.maps.Followed.NextKey(&id, &id)
	}
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		err = nil
	}
	return n, err
}

// visit interrupts a CPU, to have it note the task that it is running.
func (p *Probes) visit(cpu int) error {
	_, err := p.catchUp.Run(&ebpf.RunOptions{Flags: unix.BPF_F_TEST_RUN_ON_CPU, CPU: uint32(cpu)})
	if errors.Is(err, unix.ENXIO) { // It is offline.
		return nil
	}
	return err
}

func (p *Probes) tabs() ([]probesTab, error) {
	tabs := make([]probesTab, len(p.cpuZones))
	if err := p.maps.Tabs.Lookup(uint32(0), tabs); err != nil {
		return nil, fmt.Errorf("read the time owed by each CPU: %w", err)
	}
	return tabs, nil
}

// Read returns the totals of every followed cgroup, with the time of threads that are running now.
func (p *Probes) Read() (map[uint64]Totals, error) {
	before, err := p.owed()
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		all, err := p.paid()
		if err != nil {
			return nil, err
		}
		after, err := p.owed()
		if err != nil {
			return nil, err
		}
		if attempt < 3 && inTransit(before, after) {
			before = after
			continue
		}
		for cpu, debt := range after {
			if totals, ok := all[debt.owner]; ok && p.cpuZones[cpu] != noZone {
				totals.CPU[p.cpuZones[cpu]] += uint64(debt.time)
			}
		}
		for id, totals := range all {
			for zone, floor := range p.floors[id] {
				totals.CPU[zone] = max(totals.CPU[zone], floor)
			}
			copy(p.floors[id], totals.CPU)
		}
		return all, nil
	}
}

func (p *Probes) paid() (map[uint64]Totals, error) {
	all := make(map[uint64]Totals, len(p.floors))
	for id := range p.floors {
		words := make([]uint64, firstZone+p.zones)
		if err := p.maps.Followed.Lookup(id, words); err != nil {
			return nil, fmt.Errorf("read the counters of cgroup %d: %w", id, err)
		}
		all[id] = Totals{words[firstZone:], words[migrations], words[localFaults], words[remoteFaults], words[migratedPages]}
	}
	return all, nil
}

// debt is time that a CPU has not yet added to a cgroup's totals.
type debt struct {
	owner uint64
	time  time.Duration
}

func (p *Probes) owed() ([]debt, error) {
	// With the clock read first, a delay here makes a debt too small, never too large.
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return nil, err
	}
	tabs, err := p.tabs()
	debts := make([]debt, len(tabs))
	for cpu, tab := range tabs {
		if tab.Owed < 0 {
			tab.Owed = max(0, tab.Owed+now.Nano())
		}
		debts[cpu] = debt{tab.Owner, time.Duration(tab.Owed)}
	}
	return debts, err
}

// inTransit reports whether a large debt was paid between two looks at the
// CPUs. Totals that were read between them may lack it.
func inTransit(before, after []debt) bool {
	for cpu, was := range before {
		if was.time > 50*time.Millisecond && (after[cpu].owner != was.owner || after[cpu].time < was.time) {
			return true
		}
	}
	return false
}
