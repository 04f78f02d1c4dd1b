package hardware

import (
	"cmp"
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

func (s sysTree) zoneFile(kernelID int, name string) string {
	return s.path(fmt.Sprintf("devices/system/node/node%d/%s", kernelID, name))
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
	ids, err := ParseList(text)
	if err != nil {
		return cpuset.New(), fmt.Errorf("%s: bad list %.40q", path, text)
	}
	return cpuset.New(ids...), nil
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

// zoneIDs returns the kernel IDs of the online zones.
func (s sysTree) zoneIDs() ([]int, error) {
	dir := s.path("devices/system/node")
	online, err := s.list(filepath.Join(dir, "online"))
	ids := online.List()
	if len(ids) == 0 { // Without a usable list, each node's directory shows that it is online.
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
func (s sysTree) zoneCPUs(kernelID int) ([]int, error) {
	cpus, err := s.listOrMask(s.zoneFile(kernelID, "cpulist"), s.zoneFile(kernelID, "cpumap"))
	if err != nil {
		return nil, err
	}
	online, err := s.list(s.path("devices/system/cpu/online"))
	if err != nil || online.IsEmpty() {
		return slices.DeleteFunc(cpus.List(), func(cpu int) bool {
			state, _ := s.read(s.path(fmt.Sprintf("devices/system/cpu/cpu%d/online", cpu))) // A CPU that cannot go offline has no such file.
			return state == "0"
		}), nil
	}
	return cpus.Intersection(online).List(), nil
}

// distances returns a zone's distance to each of the online zones.
func (s sysTree) distances(kernelID int, online []int) ([]int, error) {
	path := s.zoneFile(kernelID, "distance")
	text, err := s.read(path)
	if err != nil {
		return nil, err
	}
	var row []int
	for field := range strings.FieldsSeq(text) {
		distance, err := strconv.Atoi(field)
		if err != nil || distance <= 0 {
			return nil, fmt.Errorf("%s: bad distance %.20q", path, field)
		}
		row = append(row, distance)
	}
	if len(row) == len(online) {
		return row, nil
	}
	// The row may also have a column for each node that is offline.
	if possible, err := s.list(s.path("devices/system/node/possible")); err == nil && possible.Size() == len(row) && cpuset.New(online...).IsSubsetOf(possible) {
		columns, distances := possible.List(), make([]int, len(online))
		for position, other := range online {
			distances[position] = row[slices.Index(columns, other)]
		}
		return distances, nil
	}
	return nil, fmt.Errorf("%s: %d distances for %d zones", path, len(row), len(online))
}

// memory returns a zone's MemTotal in bytes.
func (s sysTree) memory(kernelID int) (int64, error) {
	path := s.zoneFile(kernelID, "meminfo")
	text, err := s.read(path)
	if err != nil {
		return 0, err
	}
	var kib int64
	_, total, _ := strings.Cut(text, "MemTotal:")
	if _, err := fmt.Sscanf(total, "%d kB", &kib); err != nil || kib < 0 {
		return 0, fmt.Errorf("%s: no MemTotal", path)
	}
	return kib << 10, nil
}

// hugepages returns the sizes that it could read, beside an error for the others.
// A missing directory, as in a zone without memory, means no pages.
func (s sysTree) hugepages(dir string) (map[int64]int64, error) {
	pages := map[int64]int64{}
	entries, failed := os.ReadDir(dir)
	if errors.Is(failed, fs.ErrNotExist) {
		return pages, nil
	}
	for _, entry := range entries {
		var kib int64
		if _, err := fmt.Sscanf(entry.Name(), "hugepages-%dkB", &kib); err != nil {
			continue
		}
		path := filepath.Join(dir, entry.Name(), "nr_hugepages")
		text, err := s.read(path)
		if count, bad := strconv.ParseInt(text, 10, 64); bad == nil && count >= 0 {
			pages[kib<<10] = count
		} else {
			failed = cmp.Or(failed, err, fmt.Errorf("%s: bad page count %.20q", path, text))
		}
	}
	return pages, failed
}

// cores groups cpus by their siblings. A CPU that names none is a core of its own.
// So is one whose list is damaged, and the first such error is returned beside the cores.
func (s sysTree) cores(cpus []int) (cores [][]int, failed error) {
	left := cpuset.New(cpus...)
	for _, cpu := range cpus {
		if !left.Contains(cpu) {
			continue
		}
		mask := s.path(fmt.Sprintf("devices/system/cpu/cpu%d/topology/thread_siblings", cpu))
		siblings, err := s.listOrMask(mask+"_list", mask)
		if !errors.Is(err, fs.ErrNotExist) {
			failed = cmp.Or(failed, err)
		}
		core := siblings.Intersection(left).Union(cpuset.New(cpu))
		cores = append(cores, core.List())
		left = left.Difference(core)
	}
	return cores, failed
}
