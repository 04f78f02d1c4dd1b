//go:build linux

package probes

import (
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/topokeeper/topokeeper/test/kernel"
)

// excused allows for hardened kernels, which forbid fentry even to root. The lab's does not, and its tests need the hook.
func excused(hook string, err error) bool { return hook == HookFaults && forbidden(err) }

func TestEachHookMayFailAlone(t *testing.T) {
	kernel.NewCgroup(t)
	for hook, program := range map[string]string{HookTime: probesProgCountTime, HookMigrations: probesProgCountMigration, HookFaults: probesProgCountFault} {
		t.Run(hook, func(t *testing.T) {
			spec, err := loadProbes()
			kernel.Must(t, err)
			spec.Programs[program].AttachTo = "absent_from_this_kernel"
			p, err := load(spec, [][]int{{0}}, 1)
			kernel.Must(t, err)
			defer p.Close()
			for name, err := range p.Hooks {
				if want := name == hook || (name == HookRunning && hook == HookTime); (err != nil) != want && !excused(name, err) {
					t.Errorf("%s: error %v, want one: %v", name, err, want)
				}
			}
			kernel.Must(t, p.Follow(7, nil))
			if all, err := p.Read(); err != nil || len(all) != 1 {
				t.Errorf("Read = %v, %v", all, err)
			}
		})
	}
}

func TestCapabilities(t *testing.T) {
	kernel.NewCgroup(t)
	const bpf, perfmon = 1 << (unix.CAP_BPF - 32), 1 << (unix.CAP_PERFMON - 32)
	for name, tc := range map[string]struct {
		keep   uint32
		enough bool
	}{
		"CAP_BPF and CAP_PERFMON are enough": {bpf | perfmon, true},
		"CAP_BPF alone is not":               {bpf, false},
		"nor is nothing":                     {0, false},
	} {
		t.Run(name, func(t *testing.T) {
			// Capabilities are a thread's own, and a thread that stays locked ends with its goroutine.
			runtime.LockOSThread()
			sets := [2]unix.CapUserData{1: {Effective: tc.keep, Permitted: tc.keep}}
			kernel.Must(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]))
			p, err := Load([][]int{{0}}, 1)
			if !tc.enough {
				if err == nil || !strings.Contains(err.Error(), "grant CAP_BPF and CAP_PERFMON") {
					t.Errorf("Load = %v, want it to name the capabilities", err)
				}
				return
			}
			kernel.Must(t, err)
			defer p.Close()
			for hook, err := range p.Hooks {
				if err != nil && !excused(hook, err) {
					t.Errorf("%s: %v", hook, err)
				}
			}
		})
	}
}
