// Package sim is a simulated node for an agent to run against: a sysfs tree, a kubelet's
// podresources, configz and checkpoints, and a runtime that speaks CRI and, through
// containerd's own adaptation library, NRI. It needs no root, and runs on Linux.
//
// It does as it is told. Callers choose the placement, and keep any API server in step.
package sim

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

// GPU is the resource name of the node's devices.
const GPU = "example.com/gpu"

// Sizes in bytes.
const (
	Mi = 1 << 20
	Gi = 1 << 30
)

// What every simulated node has: each zone's memory and 2Mi hugepages, and the memory reserved in zone 0. CPU 0 is reserved too.
const (
	ZoneMemory     = 64 * Gi
	ZoneHugepages  = 512
	ReservedMemory = 1 * Gi
)

// Shape is a node's size. Zone z has CPUs z*CPUs and up, two to a core, and GPUs named gpu-<z>-<n>.
type Shape struct{ Zones, CPUs, GPUs int }

// TwoSockets is a small two-socket node.
var TwoSockets = Shape{Zones: 2, CPUs: 8, GPUs: 2}

// Node is a running simulated node.
type Node struct {
	Shape
	// Dir holds all of its files and sockets.
	Dir     string
	Kubelet *Kubelet
	Runtime *Runtime
}

// Start starts a node in a new temporary directory, whose path is short enough for sockets.
func Start(shape Shape) (*Node, error) {
	dir, err := os.MkdirTemp("", "sim")
	if err != nil {
		return nil, err
	}
	n := &Node{Shape: shape, Dir: dir}
	n.Kubelet, n.Runtime = newKubelet(n), newRuntime(n)
	if err := errors.Join(n.writeSysfs(), n.Kubelet.Start(), n.Runtime.Start()); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Close stops the node and removes its files.
func (n *Node) Close() {
	n.Kubelet.Stop()
	n.Runtime.Stop()
	os.RemoveAll(n.Dir)
}

// Path returns a path under the node's directory.
func (n *Node) Path(elements ...string) string {
	return filepath.Join(n.Dir, filepath.Join(elements...))
}

// Flags point an agent at this node, and at nothing of the real machine.
func (n *Node) Flags() []string {
	return []string{
		"--sysfs=" + n.Path("sys"), "--cgroupfs=" + n.Path("cgroup"), "--ebpf=false", "--state-dir=" + n.Path("state"),
		"--podresources-socket=" + n.Kubelet.Socket, "--kubelet-state-dir=" + n.Kubelet.Dir, "--kubelet-config-uri=" + n.Kubelet.Configz(),
		"--nri-socket=" + n.Runtime.NRISocket, "--cri-socket=" + n.Runtime.CRISocket,
	}
}

// ZoneCPUs returns all CPUs of a zone.
func (s Shape) ZoneCPUs(zone int) []int {
	cpus := make([]int, s.CPUs)
	for i := range cpus {
		cpus[i] = zone*s.CPUs + i
	}
	return cpus
}

func (n *Node) writeSysfs() error {
	files := map[string]string{
		"node/online": fmt.Sprintf("0-%d", n.Zones-1),
		"cpu/online":  fmt.Sprintf("0-%d", n.Zones*n.CPUs-1),
	}
	links := map[string]string{}
	for zone := range n.Zones {
		node := fmt.Sprintf("node/node%d/", zone)
		distances := make([]string, n.Zones)
		for other := range distances {
			distances[other] = "21"
		}
		distances[zone] = "10"
		files[node+"distance"] = strings.Join(distances, " ")
		files[node+"cpulist"] = list(n.ZoneCPUs(zone))
		files[node+"meminfo"] = fmt.Sprintf("Node %d MemTotal: %d kB\nNode %[1]d MemFree: %[2]d kB", zone, ZoneMemory>>10)
		for name, pages := range map[string]int{"nr": ZoneHugepages, "free": ZoneHugepages, "surplus": 0} {
			files[node+"hugepages/hugepages-2048kB/"+name+"_hugepages"] = strconv.Itoa(pages)
		}
		for _, id := range n.ZoneCPUs(zone) {
			cpu := fmt.Sprintf("cpu%d", id)
			files["cpu/"+cpu+"/topology/core_id"] = strconv.Itoa(id / 2)
			files["cpu/"+cpu+"/topology/physical_package_id"] = strconv.Itoa(zone)
			files["cpu/"+cpu+"/topology/thread_siblings_list"] = list([]int{id &^ 1, id | 1})
			links[node+cpu] = "../../cpu/" + cpu
		}
	}
	var errs []error
	for name, content := range files {
		errs = append(errs, replaceFile(n.Path("sys/devices/system", name), []byte(content+"\n")))
	}
	for name, target := range links {
		errs = append(errs, os.Symlink(target, n.Path("sys/devices/system", name)))
	}
	return errors.Join(errs...)
}

func list(ids []int) string { return cpuset.New(ids...).String() }

// replaceFile writes by rename, as the kubelet does.
func replaceFile(path string, data []byte) error {
	temporary := filepath.Join(filepath.Dir(path), ".new")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(temporary, data, 0o644); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
