package hardware

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// Usage is the kernel's running account of one zone. What cannot be read is absent.
type Usage struct {
	// Allocations holds the page counters of the zone's numastat, such as numa_miss.
	Allocations map[string]int64
	// Hugepages is keyed by page size in bytes.
	Hugepages map[int64]Pool
}

// Pool is a number of hugepages.
type Pool struct{ Total, Free int64 }

// ReadUsage reads a zone's counters from the sysfs tree at root.
func ReadUsage(root string, kernelID int) Usage {
	dir := filepath.Join(root, "devices/system/node", "node"+strconv.Itoa(kernelID))
	usage := Usage{Hugepages: map[int64]Pool{}}
	usage.Allocations, _ = readParsed(filepath.Join(dir, "numastat"), parseNumastat)

	pools, _ := filepath.Glob(filepath.Join(dir, "hugepages", "hugepages-*kB"))
	for _, pool := range pools {
		kB, err1 := parseCount(strings.TrimSuffix(strings.TrimPrefix(filepath.Base(pool), "hugepages-"), "kB"))
		total, err2 := readParsed(filepath.Join(pool, "nr_hugepages"), parseCount)
		free, err3 := readParsed(filepath.Join(pool, "free_hugepages"), parseCount)
		if err1 == nil && err2 == nil && err3 == nil {
			usage.Hugepages[kB<<10] = Pool{total, free}
		}
	}
	return usage
}

func parseCount(s string) (int64, error) {
	n, err := strconv.ParseUint(s, 10, 63)
	return int64(n), err
}

func parseNumastat(file string) (map[string]int64, error) {
	counters := map[string]int64{}
	for line := range strings.Lines(file) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		n, err := parseCount(value)
		if err != nil {
			return nil, fmt.Errorf("bad line %q", line)
		}
		counters[name] = n
	}
	return counters, nil
}
