//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/test/sim"
)

// cgroups gives a node's containers something for the agent to measure. Cpusets and
// memory are plain files in the v1 layout, as the machine has no 8 zones. Beside them, for eBPF,
// are real and empty v2 cgroups. A nil *cgroups does nothing.
type cgroups struct {
	node *sim.Node
	// real is the directory of the real cgroups, if they could be made.
	real string
}

func newCgroups(node *sim.Node) (*cgroups, error) {
	c := &cgroups{node: node}
	if err := os.MkdirAll(node.Path("cgroup/memory"), 0o755); err != nil || os.Geteuid() != 0 {
		return c, err
	}
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		if _, err := os.Stat(root + "/cgroup.controllers"); err != nil {
			continue
		}
		if dir, err := os.MkdirTemp(root, "topokeeper-bench-"); err == nil {
			c.real = dir
			return c, os.Symlink(dir, node.Path("cgroup/unified"))
		}
	}
	return c, nil
}

func (c *cgroups) add(pod sim.Pod) error {
	if c == nil {
		return nil
	}
	var errs []error
	for _, container := range pod.Containers {
		linux := c.node.Runtime.Request(pod, container).Container.Linux
		stat := "hierarchical_total=4096"
		for zone := range c.node.Zones {
			stat += fmt.Sprintf(" N%d=%d", zone, map[bool]int{true: 4096}[zone == container.Zone])
		}
		for name, content := range map[string]string{
			"cpuset.effective_cpus": linux.Resources.Cpu.Cpus, "cpuset.effective_mems": linux.Resources.Cpu.Mems, "memory.numa_stat": stat,
		} {
			controller, _, _ := strings.Cut(name, ".")
			dir := c.node.Path("cgroup", controller, linux.CgroupsPath)
			errs = append(errs, os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, name), []byte(content+"\n"), 0o644))
		}
		if c.real != "" {
			errs = append(errs, os.MkdirAll(filepath.Join(c.real, linux.CgroupsPath), 0o755))
		}
	}
	return errors.Join(errs...)
}

func (c *cgroups) remove(pod sim.Pod) error {
	if c == nil {
		return nil
	}
	dir := c.node.Runtime.Request(pod, pod.Containers[0]).Pod.Linux.CgroupParent
	err := errors.Join(os.RemoveAll(c.node.Path("cgroup/cpuset", dir)), os.RemoveAll(c.node.Path("cgroup/memory", dir)))
	if c.real != "" {
		err = errors.Join(err, removeCgroups(filepath.Join(c.real, dir)))
	}
	return err
}

func (c *cgroups) close() {
	if c != nil && c.real != "" {
		_ = removeCgroups(c.real) // They are empty, and nothing more can be done.
	}
}

// removeCgroups removes only directories, as a cgroup's files cannot be.
func removeCgroups(top string) error {
	var dirs []string
	err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}
