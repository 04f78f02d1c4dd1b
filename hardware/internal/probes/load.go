//go:build linux

// Package probes counts in the kernel, per cgroup, CPU time by zone, moves
// between zones and NUMA balancing faults.
//
// Loading interrupts every CPU once, and [Probes.Follow] may interrupt a CPU
// that the new cgroup is running on. Reading interrupts none.
package probes

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"
)

//go:generate go run github.com/cilium/ebpf/cmd/bpf2go -tags linux -target bpfel probes probes.bpf.c -- -Wall -Werror

// The hooks, each of which may fail alone.
const (
	HookTime       = "sched_switch"
	HookRunning    = "running_tasks"
	HookMigrations = "sched_migrate_task"
	HookFaults     = "task_numa_fault"
)

// Probes is the loaded programs and their maps. It is not safe for concurrent use.
type Probes struct {
	// Hooks has every hook, with nil if it works and otherwise the reason.
	Hooks map[string]error

	maps    probesMaps
	catchUp *ebpf.Program
	open    []io.Closer
	// cpuZones gives each possible CPU's zone, or noZone.
	cpuZones []uint32
	zones    int
	// floors holds the CPU time last reported for each followed cgroup.
	floors map[uint64][]uint64
}

const noZone = math.MaxUint32

// Load attaches the probes, with room for capacity cgroups. zones lists each
// zone's CPUs. It fails only if nothing at all can be counted.
func Load(zones [][]int, capacity int) (*Probes, error) {
	spec, err := loadProbes()
	if err != nil {
		return nil, err
	}
	return load(spec, zones, capacity)
}

func load(spec *ebpf.CollectionSpec, zones [][]int, capacity int) (*Probes, error) {
	// The cache dies with this call, and with it the kernel's parsed types.
	cache := btf.NewCache()
	kernel, err := cache.Kernel()
	if err != nil {
		return nil, fmt.Errorf("no kernel BTF: %w; use a kernel built with CONFIG_DEBUG_INFO_BTF", err)
	}
	p := &Probes{Hooks: map[string]error{}, zones: len(zones), floors: map[uint64][]uint64{}}
	if err := p.createMaps(spec, zones, capacity); err != nil {
		return nil, withRemedy(err)
	}

	options := ebpf.CollectionOptions{
		Cache: cache,
		// Naming the types keeps the loader from parsing every kernel module's as well.
		Programs: ebpf.ProgramOptions{KernelTypes: kernel},
		MapReplacements: map[string]*ebpf.Map{
			probesMapFollowed: p.maps.Followed,
			probesMapTabs:     p.maps.Tabs,
			probesMapCpuZones: p.maps.CpuZones,
		},
	}
	program := func(name string) (*ebpf.Program, error) {
		alone := spec.Copy()
		alone.Programs = map[string]*ebpf.ProgramSpec{name: alone.Programs[name]}
		collection, err := ebpf.NewCollectionWithOptions(alone, options)
		if err != nil {
			return nil, err
		}
		defer collection.Close()
		loaded := collection.DetachProgram(name)
		p.open = append(p.open, loaded)
		return loaded, nil
	}

	attached := false
	for hook, name := range map[string]string{HookTime: probesProgCountTime, HookMigrations: probesProgCountMigration, HookFaults: probesProgCountFault} {
		loaded, err := program(name)
		if err == nil {
			err = p.attach(loaded)
		}
		p.Hooks[hook] = err
		attached = attached || err == nil
	}
	if !attached {
		return nil, errors.Join(withRemedy(p.Hooks[HookTime]), p.Close())
	}
	if forbidden(p.Hooks[HookFaults]) { // The capabilities sufficed for another hook.
		p.Hooks[HookFaults] = fmt.Errorf("this kernel forbids fentry programs: %w", unix.EPERM)
	}

	if p.Hooks[HookTime] != nil {
		p.Hooks[HookRunning] = errors.New("needs " + HookTime)
		return p, nil
	}
	if p.catchUp, err = program(probesProgCatchUp); err == nil {
		for cpu, zone := range p.cpuZones {
			if zone != noZone && err == nil {
				err = p.visit(cpu)
			}
		}
	}
	p.Hooks[HookRunning] = err
	return p, nil
}

func (p *Probes) createMaps(spec *ebpf.CollectionSpec, zones [][]int, capacity int) error {
	possible, err := ebpf.PossibleCPU()
	if err != nil {
		return err
	}
	p.cpuZones = make([]uint32, possible)
	for cpu := range p.cpuZones {
		p.cpuZones[cpu] = noZone
	}
	for zone, cpus := range zones {
		for _, cpu := range cpus {
			if cpu < possible {
				p.cpuZones[cpu] = uint32(zone)
			}
		}
	}
	for cpu, zone := range p.cpuZones {
		spec.Maps[probesMapCpuZones].Contents = append(spec.Maps[probesMapCpuZones].Contents, ebpf.MapKV{Key: uint32(cpu), Value: zone})
	}
	spec.Maps[probesMapCpuZones].MaxEntries = uint32(possible)
	spec.Maps[probesMapFollowed].MaxEntries = uint32(capacity)
	spec.Maps[probesMapFollowed].ValueSize = uint32(8 * (firstZone + len(zones)))
	if err := spec.Variables[probesVarZoneCount].Set(uint32(len(zones))); err != nil {
		return err
	}
	// Only kernels before 5.11 need this, and there the maps may fit the limit as it is.
	_ = rlimit.RemoveMemlock()
	if err := spec.LoadAndAssign(&p.maps, nil); err != nil {
		return err
	}
	spec.Maps[probesMapCpuZones].Contents = nil
	p.open = append(p.open, &p.maps)
	return nil
}

func (p *Probes) attach(program *ebpf.Program) error {
	// link.Tracepoint would open a perf event, which Debian's kernels refuse to CAP_PERFMON.
	attached, err := link.AttachTracing(link.TracingOptions{Program: program})
	if err == nil {
		p.open = append(p.open, attached)
	}
	return err
}

// forbidden tells a lack of permission from the verifier's objections, which are EACCES.
func forbidden(err error) bool { return errors.Is(err, unix.EPERM) }

func withRemedy(err error) error {
	if forbidden(err) {
		// The library's text blames the memlock limit, which is seldom the cause.
		return fmt.Errorf("%w; grant CAP_BPF and CAP_PERFMON (and CAP_SYS_RESOURCE before Linux 5.11)", unix.EPERM)
	}
	return err
}

// Close detaches the probes.
func (p *Probes) Close() error {
	var errs []error
	for _, c := range p.open {
		errs = append(errs, c.Close())
	}
	return errors.Join(errs...)
}
