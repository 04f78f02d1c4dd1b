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

// Discover reads the machine whose sysfs is mounted or copied at sysfs. It
// reads several files per CPU, so call it once and keep the result.
func Discover(sysfs string) (Machine, error) {
	machine, err := discover(sysTree(sysfs))
	if err != nil {
		return Machine{}, fmt.Errorf("%w; point --sysfs at the host's /sys or a copy of it", err)
	}
	return machine, nil
}

func discover(sys sysTree) (Machine, error) {
	// Without the override of /var, ghw may scan the system log for a figure that we do not use.
	options := []any{
		context.Background(),
		ghw.WithPathOverrides(map[string]string{"/sys": string(sys), "/var": string(sys)}),
		ghw.WithLogger(slog.New(slog.DiscardHandler)),
	}
	ids, err := sys.zoneIDs()
	if errors.Is(err, fs.ErrNotExist) {
		return withoutNUMA(sys, options)
	}
	if err != nil {
		return Machine{}, err
	}
	topology, err := ghw.Topology(options...)
	if err != nil {
		return Machine{}, err
	}
	var machine Machine
	for _, id := range ids {
		cpus, err := sys.zoneCPUs(id)
		if err != nil {
			return Machine{}, err
		}
		// ghw stops at the first zone that it cannot read, without an error,
		// and finds no CPUs where a zone has no links to them.
		zone, found := zoneFromGHW(topology, id)
		if !found || !slices.Equal(zone.CPUs, cpus) {
			if zone, err = sys.zone(id, cpus); err != nil {
				return Machine{}, err
			}
		}
		if len(zone.Distances) != len(ids) {
			return Machine{}, fmt.Errorf("%s: %d distances for %d zones", sys.zoneFile(id, "distance"), len(zone.Distances), len(ids))
		}
		if zone.Cores, err = sys.cores(cpus); err != nil {
			return Machine{}, err
		}
		machine.Zones = append(machine.Zones, zone)
	}
	return machine, nil
}

// zoneFromGHW leaves out the cores: ghw merges those that share an ID across dies.
func zoneFromGHW(topology *ghw.TopologyInfo, id int) (Zone, bool) {
	for _, node := range topology.Nodes {
		if node.ID != id {
			continue
		}
		zone := Zone{KernelID: id, Distances: node.Distances, Memory: node.Memory.TotalUsableBytes, Hugepages: map[int64]int64{}}
		for _, core := range node.Cores {
			zone.CPUs = append(zone.CPUs, core.LogicalProcessors...)
		}
		slices.Sort(zone.CPUs)
		for size, pages := range node.Memory.HugePageAmountsBySize {
			zone.Hugepages[int64(size)] = pages.Total
		}
		return zone, true
	}
	return Zone{}, false
}

// withoutNUMA describes a kernel built without NUMA support as one zone.
func withoutNUMA(sys sysTree, options []any) (Machine, error) {
	online, err := sys.list(sys.path("devices/system/cpu/online"))
	if err != nil {
		return Machine{}, err
	}
	memory, err := ghw.Memory(options...)
	if err != nil {
		return Machine{}, err
	}
	zone := Zone{CPUs: online.List(), Memory: memory.TotalUsableBytes, Distances: []int{10}}
	if zone.Hugepages, err = sys.hugepages(sys.path("kernel/mm/hugepages")); err != nil {
		return Machine{}, err
	}
	zone.Cores, err = sys.cores(zone.CPUs)
	return Machine{Zones: []Zone{zone}}, err
}
