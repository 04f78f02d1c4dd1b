//go:build linux

package main

import (
	"os"
	"path/filepath"
	"time"
)

// exporter is a program that publishes a NodeResourceTopology. It runs in its node's directory.
type exporter struct {
	name, path string
	// isAgent marks a build of topokeeper.
	isAgent bool
	args    func(s *stage) []string
	// trigger, if set, is called after each change in the kubelet.
	trigger func(s *stage) error
	// prompt, if set, is called again and again from the start until the first object appears.
	prompt func(s *stage) error
}

// agent has all of its defaults.
func agent(name, path string) exporter {
	return exporter{name: name, path: path, isAgent: true, args: func(s *stage) []string {
		args := append(append([]string{"agent"}, s.node.Flags()...), "--listen="+s.listen)
		if s.cgroups.real != "" {
			args = append(args, "--ebpf=true")
		}
		return args
	}}
}

// nfdPrefix is the only way to point nfd-topology-updater at another sysfs.
const nfdPrefix = "sigs.k8s.io/node-feature-discovery/pkg/utils/hostpath.pathPrefix=/proc/self/cwd/"

// nfd watches the kubelet's checkpoints.
func nfd(path string) exporter {
	return exporter{
		name: "nfd", path: path,
		args: func(s *stage) []string {
			k := s.node.Kubelet
			return []string{
				"-podresources-socket=" + k.Socket, "-kubelet-state-dir=" + k.Dir, "-kubelet-config-uri=file://" + filepath.Join(k.Dir, "config.yaml"),
				// It cannot listen on loopback alone. Given a port that cannot be, it runs on without listening.
				"-config=", "-port=-1",
			}
		},
		// It would otherwise wait for a pod, or for a minute.
		prompt: func(s *stage) error {
			return os.Chtimes(filepath.Join(s.node.Kubelet.Dir, "cpu_manager_state"), time.Now(), time.Now())
		},
	}
}

// rte has no rate limit, and has its file touched at once. On a real node, a hook does that when a container starts.
func rte(path string) exporter {
	return exporter{
		name: "rte", path: path,
		args: func(s *stage) []string {
			k := s.node.Kubelet
			return []string{
				"-podresources-socket=unix://" + k.Socket, "-kubelet-config-file=" + filepath.Join(k.Dir, "config.yaml"), "-sysfs=" + s.node.Path("sys"),
				"-hostname=" + s.name, "-notify-file=" + s.node.Path("notify"), "-max-events-per-second=0", "-podreadiness=false", "-metrics-mode=disabled", "-v=0",
			}
		},
		trigger: func(s *stage) error { return os.Chmod(s.node.Path("notify"), 0o644) },
	}
}
