//go:build linux

package probes

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/topokeeper/topokeeper/test/kernel"
)

// BenchmarkContextSwitch has two threads on one CPU pass a byte back and forth.
// Each round times them detached, with a program that does nothing, and with ours.
// The former is what the kernel charges for any program at all.
func BenchmarkContextSwitch(b *testing.B) {
	for _, tc := range []struct{ name, one, other string }{
		{"between containers", "a", "b"},
		{"within a container", "a", "a"},
		{"outside containers", "host", "host"},
	} {
		b.Run(tc.name, func(b *testing.B) {
			cgroups := threadedCgroups(b, "a", "b", "host")
			first, last := kernel.TwoCPUs(b)
			p, err := Load([][]int{{first}, {last}}, 4096)
			kernel.Must(b, err)
			defer p.Close()
			for _, name := range []string{"a", "b"} {
				var stat unix.Stat_t
				kernel.Must(b, unix.Stat(cgroups[name].Dir, &stat))
				kernel.Must(b, p.Follow(stat.Ino, nil))
			}
			ours := detach(b, p)
			empty, err := ebpf.NewProgram(&ebpf.ProgramSpec{
				Type: ebpf.Tracing, AttachType: ebpf.AttachTraceRawTp, AttachTo: HookTime, License: "Dual MIT/GPL",
				Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
			})
			kernel.Must(b, err)
			defer empty.Close()

			perSwitch := pingPong(b, cgroups[tc.one], cgroups[tc.other], last)
			with := func(program *ebpf.Program) float64 {
				attached, err := link.AttachTracing(link.TracingOptions{Program: program})
				kernel.Must(b, err)
				defer attached.Close()
				return perSwitch()
			}
			var detached, floor, added []float64
			for b.Loop() {
				idle, bare, full := with(empty), perSwitch(), with(ours)
				detached, floor, added = append(detached, bare), append(floor, idle-bare), append(added, full-bare)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(added), "added-ns/switch")
			b.ReportMetric(median(floor), "empty-program-ns/switch")
			b.ReportMetric(median(detached), "detached-ns/switch")
		})
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// detach takes p's programs off their hooks, and returns the one for context switches.
func detach(b *testing.B, p *Probes) (countTime *ebpf.Program) {
	for _, c := range p.open {
		switch c := c.(type) {
		case link.Link:
			kernel.Must(b, c.Close())
		case *ebpf.Program:
			if strings.Contains(c.String(), probesProgCountTime) {
				countTime = c
			}
		}
	}
	return countTime
}

// threadedCgroups moves this process, until the benchmark ends, to where its threads can be in different cgroups.
func threadedCgroups(b *testing.B, names ...string) map[string]kernel.Cgroup {
	top := kernel.NewCgroup(b)
	cgroups := map[string]kernel.Cgroup{}
	for _, name := range names {
		cgroups[name] = top.Child(name)
		kernel.Must(b, os.WriteFile(cgroups[name].Dir+"/cgroup.type", []byte("threaded"), 0))
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	kernel.Must(b, err)
	_, home, _ := strings.Cut("\n"+string(own), "\n0::")
	home, _, _ = strings.Cut(home, "\n")
	kernel.Must(b, os.WriteFile(top.Dir+"/cgroup.procs", []byte("0"), 0))
	b.Cleanup(func() {
		kernel.Must(b, os.WriteFile(filepath.Join(top.Dir, "..", home, "cgroup.procs"), []byte("0"), 0))
	})
	return cgroups
}

// pingPong returns a function that plays for a few milliseconds and gives the nanoseconds per switch.
func pingPong(b *testing.B, one, other kernel.Cgroup, cpu int) func() float64 {
	var ping, pong [2]int
	kernel.Must(b, unix.Pipe2(ping[:], unix.O_CLOEXEC))
	kernel.Must(b, unix.Pipe2(pong[:], unix.O_CLOEXEC))
	// Each thread stays locked, and so ends with its goroutine.
	thread := func(cgroup kernel.Cgroup, play func(ball []byte)) {
		tid := make(chan int)
		go func() {
			runtime.LockOSThread()
			tid <- unix.Gettid()
			play(make([]byte, 1))
		}()
		id := <-tid
		kernel.Pin(b, id, cpu)
		kernel.Must(b, os.WriteFile(cgroup.Dir+"/cgroup.threads", []byte(strconv.Itoa(id)), 0))
	}
	thread(other, func(ball []byte) {
		for n, _ := unix.Read(ping[0], ball); n != 0; n, _ = unix.Read(ping[0], ball) {
			_, _ = unix.Write(pong[1], ball)
		}
		_, _, _ = unix.Close(ping[0]), unix.Close(pong[0]), unix.Close(pong[1])
	})
	serve, result := make(chan struct{}), make(chan float64)
	b.Cleanup(func() { close(serve) })
	thread(one, func(ball []byte) {
		defer unix.Close(ping[1])
		for range serve {
			// The median of short rallies leaves out those that another process broke into.
			const trips = 20
			rallies := make([]float64, 51)
			for i := range rallies {
				start := time.Now()
				for range trips {
					_, _ = unix.Write(ping[1], ball)
					_, _ = unix.Read(pong[0], ball)
				}
				rallies[i] = float64(time.Since(start)) / (2 * trips)
			}
			result <- median(rallies)
		}
	})
	return func() float64 {
		serve <- struct{}{}
		return <-result
	}
}
