package hardware

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/topokeeper/topokeeper/hardware/internal/probes"
	"github.com/topokeeper/topokeeper/test/kernel"
)

// rig is the real kernel, with two of its CPUs taken for two zones.
type rig struct {
	t       testing.TB
	top     kernel.Cgroup
	cpus    [2]int
	cgroups Cgroups
	*Counters
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, top: kernel.NewCgroup(t)}
	r.cpus[0], r.cpus[1] = kernel.TwoCPUs(t)
	var err error
	r.cgroups, err = OpenCgroups(kernel.Cgroupfs)
	kernel.Must(t, err)
	return r
}

func (r *rig) attach(capacity int) *rig {
	r.t.Helper()
	counters, err := StartCounters(Machine{Zones: []Zone{{CPUs: r.cpus[:1]}, {CPUs: r.cpus[1:]}}}, r.cgroups, capacity)
	kernel.Must(r.t, err)
	r.t.Cleanup(func() { _ = counters.Close() })
	r.Counters = counters
	return r
}

func (r *rig) find(c kernel.Cgroup) Cgroup {
	cgroup, err := r.cgroups.Find(c.Path)
	kernel.Must(r.t, err)
	return cgroup
}

func (r *rig) follow(c kernel.Cgroup) kernel.Cgroup {
	r.t.Helper()
	kernel.Must(r.t, r.Follow(r.find(c)))
	return c
}

func (r *rig) counts(c kernel.Cgroup) Counts {
	r.t.Helper()
	all, err := r.Read()
	kernel.Must(r.t, err)
	return all[r.find(c)]
}

// agrees checks zone 1's count against cpu.stat over a stretch of work.
func (r *rig) agrees(c kernel.Cgroup) {
	r.t.Helper()
	// cpu.stat leaves out time stolen by a hypervisor, so a stretch may be spoilt by another guest.
	for attempt := 1; ; attempt++ {
		// The kernel's account is read on both sides of ours, so a pause between the readings does no harm.
		early0, before, late0 := c.Usage(), r.counts(c), c.Usage()
		c.Burn(300 * time.Millisecond)
		early1, after, late1 := c.Usage(), r.counts(c), c.Usage()
		got, least, most := after.CPU[1]-before.CPU[1], (early1-late0)*95/100, (late1-early0)*105/100
		if strayed := after.CPU[0] - before.CPU[0]; strayed != 0 {
			r.t.Fatalf("counted %v in the other zone", strayed)
		}
		if least <= got && got <= most {
			return
		}
		if got < least || attempt == 5 {
			r.t.Fatalf("counted %v, want between %v and %v", got, least, most)
		}
	}
}

func TestCountersAgreeWithCPUStat(t *testing.T) {
	r := newRig(t).attach(8)
	busy, rival, idle := r.follow(r.top.Child("busy")), r.follow(r.top.Child("rival")), r.follow(r.top.Child("idle"))
	busy.Child("nested").Child("deeper").Spin(r.cpus[1])
	rival.Spin(r.cpus[1])
	r.agrees(busy)
	if got := r.counts(idle).CPU; !slices.Equal(got, []time.Duration{0, 0}) {
		t.Errorf("an empty cgroup has CPU time %v", got)
	}
}

func TestCountersSeeAThreadThatNeverSleeps(t *testing.T) {
	for _, when := range []string{"before the probes", "before it is followed", "after it is followed"} {
		t.Run("it starts "+when, func(t *testing.T) {
			r := newRig(t)
			if when != "before the probes" {
				r.attach(8)
			}
			if when == "after it is followed" {
				r.follow(r.top)
			}
			// No ordinary task can take the CPU from a real-time one.
			pid := r.top.Child("nested").Spin(r.cpus[1])
			if err := unix.SchedSetAttr(pid, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}, 0); err != nil {
				kernel.Lacks(t, "real-time scheduling: "+err.Error())
			}
			r.top.Burn(20 * time.Millisecond)
			if r.Counters == nil {
				r.attach(8)
			}
			if when != "after it is followed" {
				r.follow(r.top)
			}
			r.agrees(r.top)
		})
	}
}

func TestCountersCountMigrationsBetweenZones(t *testing.T) {
	r := newRig(t).attach(8)
	moved, still := r.follow(r.top.Child("moved")), r.follow(r.top.Child("still"))
	pid := moved.Spin(r.cpus[0])
	moved.Burn(20 * time.Millisecond)
	before := r.counts(moved)
	last := before
	for i := 1; i <= 6; i++ {
		kernel.Pin(t, pid, r.cpus[i%2])
		moved.Burn(10 * time.Millisecond)
		now := r.counts(moved)
		if now.CPU[i%2] <= last.CPU[i%2] || now.CPU[1-i%2] < last.CPU[1-i%2] {
			t.Errorf("in zone %d, CPU time went from %v to %v", i%2, last.CPU, now.CPU)
		}
		last = now
	}
	if got := *last.Migrations - *before.Migrations; got != 6 {
		t.Errorf("counted %d migrations, want 6", got)
	}
	if got := *r.counts(still).Migrations; got != 0 {
		t.Errorf("an empty cgroup has %d migrations", got)
	}
}

func TestCountersHaveFaultsOnlyWhileTheKernelBalances(t *testing.T) {
	r := newRig(t).attach(8)
	r.follow(r.top)
	// Whether this kernel has the hook is not the question here.
	r.probes.Hooks[probes.HookFaults] = nil
	r.balancing = filepath.Join(t.TempDir(), "numa_balancing")
	if r.counts(r.top).Balancing != nil {
		t.Error("faults are present on a kernel without the sysctl")
	}
	for mode, want := range map[string]bool{"0\n": false, "1\n": true, "2\n": true} {
		kernel.Must(t, os.WriteFile(r.balancing, []byte(mode), 0o600))
		if got := r.counts(r.top).Balancing != nil; got != want {
			t.Errorf("with numa_balancing=%q, faults present = %v", mode, got)
		}
	}
}

func TestCountersRefuseWhenFull(t *testing.T) {
	r := newRig(t).attach(1)
	first, second := r.follow(r.top.Child("first")), r.top.Child("second")
	if err := r.Follow(r.find(second)); !errors.Is(err, ErrCountersFull) {
		t.Fatalf("Follow = %v, want ErrCountersFull", err)
	}
	kernel.Must(t, r.Forget(r.find(first)))
	r.follow(second)
}

func TestCountersNeedCgroupV2(t *testing.T) {
	_, err := StartCounters(Machine{}, fakeCgroups(t, map[string]string{"memory/tasks": ""}), 1)
	if err == nil || !strings.Contains(err.Error(), "no cgroup v2 hierarchy") {
		t.Errorf("StartCounters = %v, want it to name cgroup v2", err)
	}
}
