//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/test/sim"
)

// cgroups gives a node's containers something for the agent to measure. It has the v1
// layout. Cpusets are plain files, as the machine has no 512 CPUs. The memory cgroups are real where
// the machine has that controller in v1. For eBPF there are real v2 cgroups. A nil *cgroups does nothing.
type cgroups struct {
	node *sim.Node
	// real and memory are the directories of the real v2 and memory cgroups, if they could be made.
	real, memory string
}

func newCgroups(node *sim.Node) (*cgroups, error) {
	c := &cgroups{node: node}
	if err := cmp.Or(os.MkdirAll(node.Path("cgroup"), 0o755), c.makeMemory()); err != nil || os.Geteuid() != 0 {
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

// makeMemory puts the memory cgroups below this process's own, so that they stay within its limit.
func (c *cgroups) makeMemory() error {
	own, _ := os.ReadFile("/proc/self/cgroup")
	if v1 := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindSubmatch(own); v1 != nil {
		if dir, err := os.MkdirTemp(filepath.Join("/sys/fs/cgroup/memory", string(v1[1])), "topokeeper-bench-"); err == nil {
			c.memory = dir
			return os.Symlink(dir, c.node.Path("cgroup/memory"))
		}
	}
	return os.Mkdir(c.node.Path("cgroup/memory"), 0o755)
}

// charge gives each pod's real memory cgroup some page cache, by having a shell write a file from inside it.
func (c *cgroups) charge(ctx context.Context, pods []sim.Pod) error {
	if c == nil || c.memory == "" {
		return nil
	}
	args := []string{"-c", `for dir; do echo $$ >"$dir/cgroup.procs" && printf %65536s >>"$0" || exit; done`, c.node.Path("page-cache")}
	for _, pod := range pods {
		args = append(args, filepath.Join(c.memory, c.node.Runtime.Request(pod, pod.Containers[0]).Container.Linux.CgroupsPath))
	}
	if out, err := exec.CommandContext(ctx, "sh", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("charging memory to the cgroups: %w: %s", err, out)
	}
	return nil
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
			if errs = append(errs, os.MkdirAll(dir, 0o755)); controller != "memory" || c.memory == "" {
				errs = append(errs, os.WriteFile(filepath.Join(dir, name), []byte(content+"\n"), 0o644))
			}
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
	var err error
	for _, real := range []string{c.real, c.memory} {
		if real != "" {
			err = errors.Join(err, removeCgroups(filepath.Join(real, dir)))
		}
	}
	return errors.Join(err, os.RemoveAll(c.node.Path("cgroup/cpuset", dir)), os.RemoveAll(c.node.Path("cgroup/memory", dir)))
}

func (c *cgroups) close() {
	if c == nil {
		return
	}
	for _, real := range []string{c.real, c.memory} {
		if real != "" {
			_ = removeCgroups(real) // They hold no process, and nothing more can be done.
		}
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
