package hardware

import (
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

// sysTree is the root of a sysfs tree.
type sysTree string

func (s sysTree) path(name string) string { return filepath.Join(string(s), name) }

func (s sysTree) zoneFile(id int, name string) string {
	return s.path(fmt.Sprintf("devices/system/node/node%d/%s", id, name))
}

// read drops the NUL that old kernels append to some files.
func (sysTree) read(path string) (string, error) {
	data, err := os.ReadFile(path)
	return strings.Trim(string(data), " \r\n\x00"), err
}

func (s sysTree) list(path string) (cpuset.CPUSet, error) {
	text, err := s.read(path)
	if err != nil {
		return cpuset.New(), err
	}
	set, err := cpuset.Parse(text)
	if err != nil {
		return set, fmt.Errorf("%s: bad list %q: %w", path, text, err)
	}
	return set, nil
}

// listOrMask reads a CPU list, or on a kernel too old to have it, the hexadecimal mask.
func (s sysTree) listOrMask(list, mask string) (cpuset.CPUSet, error) {
	set, err := s.list(list)
	if !errors.Is(err, fs.ErrNotExist) {
		return set, err
	}
	text, err := s.read(mask)
	if err != nil {
		return set, err
	}
	bits, ok := new(big.Int).SetString(strings.ReplaceAll(text, ",", ""), 16)
	if !ok {
		return set, fmt.Errorf("%s: bad CPU mask %q", mask, text)
	}
	var cpus []int
	for cpu := range bits.BitLen() {
		if bits.Bit(cpu) == 1 {
			cpus = append(cpus, cpu)
		}
	}
	return cpuset.New(cpus...), nil
}

func (s sysTree) zoneIDs() ([]int, error) {
	dir := s.path("devices/system/node")
	online, err := s.list(filepath.Join(dir, "online"))
	ids := online.List()
	if errors.Is(err, fs.ErrNotExist) {
		var entries []os.DirEntry
		entries, err = os.ReadDir(dir)
		for _, entry := range entries {
			if id, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "node")); err == nil {
				ids = append(ids, id)
			}
		}
		slices.Sort(ids)
	}
	if err == nil && len(ids) == 0 {
		err = fmt.Errorf("%s: no NUMA node is online", dir)
	}
	return ids, err
}

// zoneCPUs returns a zone's online CPUs. Some architectures list the offline ones too.
func (s sysTree) zoneCPUs(id int) ([]int, error) {
	cpus, err := s.listOrMask(s.zoneFile(id, "cpulist"), s.zoneFile(id, "cpumap"))
	if err != nil {
		return nil, err
	}
	online, err := s.list(s.path("devices/system/cpu/online"))
	if errors.Is(err, fs.ErrNotExist) {
		return slices.DeleteFunc(cpus.List(), func(cpu int) bool {
			state, _ := s.read(s.path(fmt.Sprintf("devices/system/cpu/cpu%d/online", cpu))) // A CPU that cannot go offline has no such file.
			return state == "0"
		}), nil
	}
	return cpus.Intersection(online).List(), err
}

func (s sysTree) zone(id int, cpus []int) (Zone, error) {
	zone := Zone{KernelID: id, CPUs: cpus}
	path := s.zoneFile(id, "distance")
	text, err := s.read(path)
	if err != nil {
		return zone, err
	}
	for field := range strings.FieldsSeq(text) {
		distance, err := strconv.Atoi(field)
		if err != nil {
			return zone, fmt.Errorf("%s: bad distance: %w", path, err)
		}
		zone.Distances = append(zone.Distances, distance)
	}

	path = s.zoneFile(id, "meminfo")
	if text, err = s.read(path); err != nil {
		return zone, err
	}
	_, total, _ := strings.Cut(text, "MemTotal:")
	if _, err := fmt.Sscanf(total, "%d kB", &zone.Memory); err != nil {
		return zone, fmt.Errorf("%s: no MemTotal: %w", path, err)
	}
	zone.Memory <<= 10

	zone.Hugepages, err = s.hugepages(s.zoneFile(id, "hugepages"))
	return zone, err
}

// hugepages takes a missing directory, as in a zone without memory, for no pages.
func (s sysTree) hugepages(dir string) (map[int64]int64, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	pages := map[int64]int64{}
	for _, entry := range entries {
		var kib int64
		if _, err := fmt.Sscanf(entry.Name(), "hugepages-%dkB", &kib); err != nil {
			continue
		}
		path := filepath.Join(dir, entry.Name(), "nr_hugepages")
		text, err := s.read(path)
		if err != nil {
			return nil, err
		}
		if pages[kib<<10], err = strconv.ParseInt(text, 10, 64); err != nil {
			return nil, fmt.Errorf("%s: bad page count: %w", path, err)
		}
	}
	return pages, nil
}

// cores groups cpus by their siblings. A CPU that names none is a core of its own.
func (s sysTree) cores(cpus []int) ([][]int, error) {
	var cores [][]int
	left := cpuset.New(cpus...)
	for _, cpu := range cpus {
		if !left.Contains(cpu) {
			continue
		}
		mask := s.path(fmt.Sprintf("devices/system/cpu/cpu%d/topology/thread_siblings", cpu))
		siblings, err := s.listOrMask(mask+"_list", mask)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		core := siblings.Intersection(left).Union(cpuset.New(cpu))
		cores = append(cores, core.List())
		left = left.Difference(core)
	}
	return cores, nil
}
