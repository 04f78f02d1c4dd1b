//go:build linux

// Package memlimit runs a process in a real memory cgroup, of version 1 or 2.
package memlimit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/topokeeper/topokeeper/test/kernel"
)

// Cgroup is removed when the test ends, so its process must have ended by then.
type Cgroup struct {
	t        testing.TB
	peakFile string
}

// Confine changes cmd, which has not started, so that it runs in a new cgroup with the given limit.
func Confine(t testing.TB, cmd *exec.Cmd, limitBytes int64) Cgroup {
	t.Helper()
	own, err := os.ReadFile("/proc/self/cgroup")
	kernel.Must(t, err)
	// In version 2 a cgroup that holds processes cannot give its children a limit.
	parent, limitFile, peakFile := kernel.Cgroupfs, "memory.max", "memory.peak"
	if v1 := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindSubmatch(own); v1 != nil {
		parent, limitFile, peakFile = filepath.Join(kernel.Cgroupfs, "memory", string(v1[1])), "memory.limit_in_bytes", "memory.max_usage_in_bytes"
	}
	dir, err := os.MkdirTemp(parent, "topokeeper-test-")
	if err == nil {
		t.Cleanup(func() { kernel.Must(t, os.Remove(dir)) })
		err = os.WriteFile(filepath.Join(dir, limitFile), fmt.Append(nil, limitBytes), 0)
	}
	if err != nil {
		kernel.Lacks(t, "a writable memory cgroup: "+err.Error())
	}
	// The shell joins first, so that nothing the program allocates is charged elsewhere.
	cmd.Args = append([]string{"sh", "-c", `echo $$ >"$0" && exec "$@"`, filepath.Join(dir, "cgroup.procs"), cmd.Path}, cmd.Args[1:]...)
	cmd.Path = "/bin/sh"
	return Cgroup{t, filepath.Join(dir, peakFile)}
}

// Peak returns the most bytes that the cgroup has held. Pages of the binary that were cached already are not among them.
func (c Cgroup) Peak() int64 {
	c.t.Helper()
	text, err := os.ReadFile(c.peakFile)
	kernel.Must(c.t, err)
	peak, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	kernel.Must(c.t, err)
	return peak
}

// PeakResident returns the most resident bytes that a running process has had, with its binary's pages.
func PeakResident(t testing.TB, pid int) int64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	kernel.Must(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		t.Fatalf("process %d has ended, perhaps for want of memory: %v", pid, err)
	}
	return kibibytes << 10
}
