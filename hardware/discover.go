package hardware

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/jaypipes/ghw"
)

// localDistance is the distance from any zone to itself, by ACPI's definition.
const localDistance = 10

// Discover reads the machine whose sysfs is mounted or copied at sysfs. It reads several files
// per CPU, so call it once and keep the result. It fails only if it cannot tell which zones and
// CPUs there are; any other damage is listed in [Machine.Faults].
func Discover(sysfs string) (Machine, error) {
	d := discovery{sys: sysTree(sysfs)}
	if err := d.readZones(); err != nil {
		return Machine{}, fmt.Errorf("%w; point --sysfs at the host's /sys or a copy of it", err)
	}
	return d.Machine, nil
}

// discovery is a machine that is being read.
type discovery struct {
	Machine
	sys sysTree
}

// note records a fault, if err is one, with its consequence.
func (d *discovery) note(err error, consequence string) {
	if err != nil {
		d.Faults = append(d.Faults, fmt.Sprintf("%v, so %s", err, consequence))
	}
}

func (d *discovery) ghwOptions() []any {
	// Without the override of /var, ghw may scan the system log for a figure that we do not use.
	return []any{
		context.Background(),
		ghw.WithPathOverrides(map[string]string{"/sys": string(d.sys), "/var": string(d.sys)}),
		ghw.WithLogger(slog.New(slog.DiscardHandler)),
	}
}

func (d *discovery) readZones() error {
	kernelIDs, err := d.sys.zoneIDs()
	if errors.Is(err, fs.ErrNotExist) {
		return d.readWithoutNUMA()
	}
	if err != nil {
		return err
	}
	nodes := d.ghwNodes()
	for position, kernelID := range kernelIDs {
		cpus, err := d.sys.zoneCPUs(kernelID)
		if err != nil {
			return err
		}
		// ghw stops at the first zone that it cannot read, without an error,
		// and finds no CPUs where a zone has no links to them.
		zone, found := zoneFromGHW(nodes, kernelID)
		if !found || !slices.Equal(zone.CPUs, cpus) {
			zone = Zone{KernelID: kernelID, CPUs: cpus}
			zone.Memory, err = d.sys.memory(kernelID)
			d.note(err, "the zone's memory is not known")
			zone.Hugepages, err = d.sys.hugepages(d.sys.zoneFile(kernelID, "hugepages"))
			d.note(err, "those hugepages are left out")
		}
		if zone.Distances, err = d.sys.distances(kernelID, kernelIDs); err != nil {
			d.note(err, "the zone's costs to the others are left out")
			zone.Distances = make([]int, len(kernelIDs))
			zone.Distances[position] = localDistance
		}
		d.addZone(zone)
	}
	return nil
}

// ghwNodes returns nothing where ghw fails, or panics on a damaged file. The zones are then read directly.
func (d *discovery) ghwNodes() []*ghw.TopologyNode {
	defer func() { _ = recover() }()
	topology, err := ghw.Topology(d.ghwOptions()...)
	if err != nil {
		return nil
	}
	return topology.Nodes
}

func (d *discovery) addZone(zone Zone) {
	var err error
	zone.Cores, err = d.sys.cores(zone.CPUs)
	d.note(err, "that CPU counts as a core of its own")
	d.Zones = append(d.Zones, zone)
}

// zoneFromGHW leaves out the cores: ghw merges those that share an ID across dies.
func zoneFromGHW(nodes []*ghw.TopologyNode, kernelID int) (Zone, bool) {
	for _, node := range nodes {
		if node.ID != kernelID || node.Memory == nil || node.Memory.TotalUsableBytes <= 0 {
			continue
		}
		zone := Zone{KernelID: kernelID, Memory: node.Memory.TotalUsableBytes, Hugepages: map[int64]int64{}}
		for _, core := range node.Cores {
			zone.CPUs = append(zone.CPUs, core.LogicalProcessors...)
		}
		slices.Sort(zone.CPUs)
		for size, pages := range node.Memory.HugePageAmountsBySize {
			zone.Hugepages[int64(size)] = max(pages.Total, 0)
		}
		return zone, true
	}
	return Zone{}, false
}

// readWithoutNUMA describes a kernel built without NUMA support as one zone.
func (d *discovery) readWithoutNUMA() error {
	online, err := d.sys.list(d.sys.path("devices/system/cpu/online"))
	if err != nil {
		return err
	}
	zone := Zone{CPUs: online.List(), Distances: []int{localDistance}}
	memory, err := ghw.Memory(d.ghwOptions()...)
	if d.note(err, "the machine's memory is not known"); err == nil {
		zone.Memory = memory.TotalUsableBytes
	}
	zone.Hugepages, err = d.sys.hugepages(d.sys.path("kernel/mm/hugepages"))
	d.note(err, "those hugepages are left out")
	d.addZone(zone)
	return nil
}
