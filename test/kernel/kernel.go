//go:build linux

// Package kernel gives tests real cgroups, and processes in them.
package kernel

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Cgroupfs is where the machine's cgroups are mounted.
const Cgroupfs = "/sys/fs/cgroup"

// Lacks skips a test for want of something, or fails it in CI.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("needs " + what)
	}
	t.Skip("needs " + what)
}

// TwoCPUs returns two CPUs that the test may use, to stand for two zones.
func TwoCPUs(t testing.TB) (first, last int) {
	t.Helper()
	var allowed unix.CPUSet
	Must(t, unix.SchedGetaffinity(0, &allowed))
	if allowed.Count() < 2 {
		Lacks(t, "two CPUs")
	}
	for last = 1023; !allowed.IsSet(last); last-- {
		continue
	}
	for !allowed.IsSet(first) {
		first++
	}
	return first, last
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Cgroup is a v2 cgroup that is removed when the test ends.
type Cgroup struct {
	t testing.TB
	// Path is below the hierarchy's root, as a runtime would give it.
	Path string
	Dir  string
}

// NewCgroup makes a cgroup at the top of the v2 hierarchy, on a machine that can load eBPF.
func NewCgroup(t testing.TB) Cgroup {
	t.Helper()
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil || os.Geteuid() != 0 {
		Lacks(t, "root and a kernel with BTF")
	}
	root := Cgroupfs
	if _, err := os.Stat(root + "/unified"); err == nil {
		root += "/unified"
	}
	if _, err := os.Stat(root + "/cgroup.controllers"); err != nil || unix.Access(root, unix.W_OK) != nil {
		Lacks(t, "a writable cgroup v2 hierarchy")
	}
	return Cgroup{t, "", root}.Child("topokeeper-test-" + strconv.FormatInt(time.Now().UnixNano(), 36))
}

// Child makes a cgroup below c.
func (c Cgroup) Child(name string) Cgroup {
	c.t.Helper()
	child := Cgroup{c.t, c.Path + "/" + name, filepath.Join(c.Dir, name)}
	Must(c.t, os.Mkdir(child.Dir, 0o755))
	c.t.Cleanup(func() {
		if err := os.Remove(child.Dir); err != nil && !errors.Is(err, os.ErrNotExist) {
			c.t.Error(err)
		}
	})
	return child
}

// Start runs cmd in the cgroup, on one CPU, until the test ends.
func (c Cgroup) Start(cmd *exec.Cmd, cpu int) (pid int) {
	c.t.Helper()
	dir, err := os.Open(c.Dir)
	Must(c.t, err)
	defer dir.Close()
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(dir.Fd()), Pdeathsig: syscall.SIGKILL}
	Must(c.t, cmd.Start())
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	Pin(c.t, cmd.Process.Pid, cpu)
	return cmd.Process.Pid
}

// Spin starts a process that never sleeps.
func (c Cgroup) Spin(cpu int) (pid int) {
	c.t.Helper()
	return c.Start(exec.Command("sh", "-c", "while :; do :; done"), cpu)
}

// Pin moves a process to one CPU.
func Pin(t testing.TB, pid, cpu int) {
	t.Helper()
	var set unix.CPUSet
	set.Set(cpu)
	Must(t, unix.SchedSetaffinity(pid, &set))
}

// Usage returns the cgroup's CPU time by the kernel's own account.
func (c Cgroup) Usage() time.Duration {
	c.t.Helper()
	stat, err := os.ReadFile(filepath.Join(c.Dir, "cpu.stat"))
	Must(c.t, err)
	usec, err := strconv.Atoi(strings.Fields(string(stat))[1])
	Must(c.t, err)
	return time.Duration(usec) * time.Microsecond
}

// Burn waits until the cgroup has used that much more CPU time.
func (c Cgroup) Burn(more time.Duration) {
	c.t.Helper()
	for goal := c.Usage() + more; c.Usage() < goal; {
		time.Sleep(10 * time.Millisecond)
	}
}
