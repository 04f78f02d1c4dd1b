package hardware

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/topokeeper/topokeeper/hardware/internal/cgroup"
)

// Cgroups is a cgroup file system: v1, v2, or v1 with v2 beside it.
type Cgroups struct {
	root string
	v2   bool
}

// OpenCgroups returns the cgroups that are mounted at root.
func OpenCgroups(root string) (Cgroups, error) {
	if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); err == nil {
		return Cgroups{root: root, v2: true}, nil
	}
	if _, err := os.Stat(filepath.Join(root, "memory")); err != nil {
		return Cgroups{}, fmt.Errorf("%s holds no cgroups; mount the host's /sys/fs/cgroup and point --cgroupfs at it", root)
	}
	return Cgroups{root: root}, nil
}

// unified returns the root of the v2 hierarchy, which may not exist.
func (c Cgroups) unified() string {
	if c.v2 {
		return c.root
	}
	return filepath.Join(c.root, "unified")
}

// Cgroup is a container's cgroup, with all that are below it. It need not exist.
type Cgroup struct {
	fs   Cgroups
	path string
}

// Find takes a cgroups path as a runtime gives it: a path, or systemd's slice:prefix:name.
func (c Cgroups) Find(cgroupsPath string) (Cgroup, error) {
	dir, err := cgroup.Path(cgroupsPath)
	return Cgroup{c, dir}, err
}

// Cpuset returns the CPUs and the kernel IDs of the zones that the container may use now.
func (c Cgroup) Cpuset() (cpus, mems []int, err error) {
	dir, cpusFile, memsFile := filepath.Join(c.fs.root, "cpuset", c.path), "cpuset.effective_cpus", "cpuset.effective_mems"
	if c.fs.v2 {
		dir, cpusFile, memsFile = filepath.Join(c.fs.root, c.path), "cpuset.cpus.effective", "cpuset.mems.effective"
	}
	// Under systemd, crun runs the container one level down, and sets its limits there.
	if path.Ext(c.path) == ".scope" {
		if _, err := os.Stat(filepath.Join(dir, "container", cpusFile)); err == nil {
			dir = filepath.Join(dir, "container")
		}
	}
	if cpus, err = readParsed(filepath.Join(dir, cpusFile), ParseList); err != nil {
		return nil, nil, err
	}
	mems, err = readParsed(filepath.Join(dir, memsFile), ParseList)
	return cpus, mems, err
}

// Memory returns the container's anonymous memory, page cache and hugepages of
// the given sizes, in bytes by the zone's kernel ID. Hugepages are left out
// where the kernel does not account for them by zone.
func (c Cgroup) Memory(hugepageSizes []int64) (map[int]int64, error) {
	bytes := map[int]int64{}
	var err error
	if c.fs.v2 {
		err = addNUMAStat(bytes, c.fs.root+c.path+"/memory.numa_stat", 1, "anon", "file")
	} else {
		err = addNUMAStat(bytes, c.fs.root+"/memory"+c.path+"/memory.numa_stat", int64(os.Getpagesize()), "hierarchical_total")
	}
	if err != nil {
		return nil, err
	}
	for _, size := range hugepageSizes {
		pages, err := c.Hugepages(size)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for kernelID, n := range pages {
			bytes[kernelID] += n
		}
	}
	return bytes, nil
}

// Hugepages returns the container's hugepages of one size, in bytes by the zone's kernel ID.
// The error is [fs.ErrNotExist] where the kernel does not account for them by zone.
func (c Cgroup) Hugepages(size int64) (map[int]int64, error) {
	bytes, file := map[int]int64{}, "hugetlb."+cgroup.SizeName(size)+".numa_stat"
	err := addNUMAStat(bytes, filepath.Join(c.fs.unified(), c.path, file), 1, "total")
	if errors.Is(err, fs.ErrNotExist) && !c.fs.v2 {
		err = addNUMAStat(bytes, filepath.Join(c.fs.root, "hugetlb", c.path, file), 1, "hierarchical_total")
	}
	return bytes, err
}

func addNUMAStat(bytes map[int]int64, file string, unit int64, rows ...string) error {
	_, err := readParsed(file, func(data string) (struct{}, error) {
		return struct{}{}, cgroup.AddNUMAStat(bytes, data, unit, rows...)
	})
	return err
}

// readParsed reads a kernel file and parses it.
func readParsed[T any](file string, parse func(string) (T, error)) (T, error) {
	data, err := readSmall(file)
	if err != nil {
		return *new(T), &fs.PathError{Op: "read", Path: file, Err: err}
	}
	value, err := parse(strings.TrimSpace(data))
	if err != nil {
		err = fmt.Errorf("%s: %w", file, err)
	}
	return value, err
}

// readSmall makes a third of the system calls of os.ReadFile, which offers
// each file to the poller. An audit reads three files for each container.
func readSmall(file string) (string, error) {
	fd, err := syscall.Open(file, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer syscall.Close(fd)
	var data string
	var buffer [4096]byte
	for {
		n, err := syscall.Read(fd, buffer[:])
		data += string(buffer[:max(n, 0)])
		if n < len(buffer) { // The kernel makes each of these files in one piece, so a short read is its end.
			return data, err
		}
	}
}
