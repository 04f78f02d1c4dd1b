// Package nodestest has sample statuses for the commands' tests.
package nodestest

import (
	"context"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/cpuset"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

const gibibyte = ledgertest.Gi

// Running returns the status of a sound node on which every container runs where the kubelet put it.
func Running(node ledgertest.Node) *query.Status {
	status := &query.Status{Ledger: node.Ledger}
	for _, name := range []string{query.SourceAPIServer, query.SourceCRI, query.SourceEBPF, query.SourceNRI, query.SourcePodResources, query.SourcePolicy, query.SourcePublisher} {
		status.Sources = append(status.Sources, query.Source{Name: name, OK: true})
	}
	for _, pod := range node.Pods {
		held := pod.Containers[0]
		c := input.Container{
			Name: held.Name, Exclusive: new(len(held.CPUs) > 0), AssignedCPUs: held.CPUs, Settled: true,
			Devices: []input.Device{}, PinnedMemory: map[string]map[string]string{},
		}
		SetCpuset(node.Ledger, &c, held.CPUs)
		if held.CPUs == nil {
			SetCpuset(node.Ledger, &c, []int{0, 1})
		}
		for position, zone := range node.Zones {
			if len(held.Memory) > 0 && slices.Contains(held.Memory[0].Zones, position) {
				c.PinnedMemory[zone.Name] = map[string]string{"memory": strconv.FormatInt(held.Memory[0].Bytes, 10)}
			}
			if len(held.Memory) == 0 || c.PinnedMemory[zone.Name] != nil {
				c.MemoryZones = append(c.MemoryZones, zone.Name)
			}
		}
		for _, d := range held.Devices {
			device := input.Device{Resource: d.Resource, ID: d.ID}
			for _, position := range d.Zones {
				device.Zones = append(device.Zones, node.Zones[position].Name)
				device.Zone = device.Zones[0]
			}
			c.Devices = append(c.Devices, device)
		}
		status.Containers = append(status.Containers, query.Container{Namespace: pod.Namespace, Pod: pod.Name, Live: true, Container: c})
	}
	return status
}

// SetCpuset sets a container's CPUs, and the fields that follow from them.
func SetCpuset(ledger *nrt.Ledger, c *input.Container, cpus []int) {
	c.CPUs, c.CPUZones, c.CPUCounts = cpus, []string{}, map[string]int{}
	for _, zone := range ledger.Zones {
		if count := cpuset.New(cpus...).Intersection(cpuset.New(zone.CPUs...)).Size(); count > 0 {
			c.CPUZones, c.CPUCounts[zone.Name] = append(c.CPUZones, zone.Name), count
		}
	}
}

// Serve answers one route with value until the test ends, on a socket in the directory that it returns.
func Serve(t *testing.T, path string, value any) string {
	// A socket's path must be short, which a test's own directory may not be.
	dir, err := os.MkdirTemp("", "state")
	if err != nil {
		t.Error(err)
		return ""
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	routes := map[string]func(context.Context) (any, error){path: func(context.Context) (any, error) { return value, nil }}
	failed := make(chan error, 1)
	go func() { failed <- query.Serve(t.Context(), query.Server{StateDir: dir, Routes: routes}) }()
	for client.Ask[any](t.Context(), []client.Peer{client.Local(dir)}, path)[0].Err != nil {
		select {
		case err := <-failed:
			t.Error(err)
			return dir
		case <-time.After(5 * time.Millisecond):
		}
	}
	return dir
}

// Samples are what the transcripts' command `agent NAME` serves, in $STATE.
var Samples = map[string]func() *query.Status{
	"gpu": func() *query.Status {
		return Running(ledgertest.New("gpu-1", 2, 8, 4).
			Hold("ml/train-a", 8, 32*gibibyte, 2, 0).Hold("ml/serve", 4, 8*gibibyte, 1, 1).Hold("ml/train-b", 6, 24*gibibyte, 1, 1).Hold("web/front", 0, 0, 0))
	},
	"grouped": func() *query.Status {
		return Running(ledgertest.New("db-1", 2, 8, 0).Under("restricted", "pod").Hold("shop/db", 20, 80*gibibyte, 0, 0, 1))
	},
	"huge": func() *query.Status {
		return Running(ledgertest.New("huge-1", 2, 128, 0).Hold("hpc/a", 100, 40*gibibyte, 0, 0).Hold("hpc/b", 33, gibibyte, 0, 1))
	},
	"many-zones": func() *query.Status {
		node := ledgertest.New("gb200-1", 34, 4, 0).Under("restricted", "container")
		for i := 2; i < len(node.Zones); i++ {
			node.Zones[i].CPUs, node.Zones[i].Cores, node.Zones[i].Resources = nil, nil, map[string]nrt.Amount{"cpu": {}, "memory": {}}
			node.Zones[0].Distances[i], node.Zones[1].Distances[i] = 80+i/18*40, 120-i/18*40
		}
		return Running(node)
	},
	"standalone": func() *query.Status {
		status := Running(ledgertest.New("laptop", 1, 4, 0))
		status.Ledger.Kubelet, status.Ledger.Zones[0].Reserved = nrt.Kubelet{}, nil
		status.Containers = []query.Container{{Live: true, Container: input.Container{Name: "redis", CPUs: []int{2, 3}}}}
		return status
	},
	"unread": unreadNode,
	"stale": func() *query.Status {
		status := unreadNode()
		status.Time = time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)
		status.KubeletRead = status.Time.Add(-90 * time.Second)
		return status
	},
	// Its kernel numbers the second zone 8, a DRA driver pins its CPUs, and one distance is unknown.
	"odd": func() *query.Status {
		node := ledgertest.New("odd-1", 2, 4, 0).Under("none", "container").Hold("hpc/claimed", 4, 0, 0, 1)
		node.Kubelet.CPUPolicy, node.Pods[0].Containers[0].CPUsClaimed = "none", true
		node.Zones[1].Name, node.Zones[1].KernelID, node.Zones[1].Distances[0] = "node-8", 8, 0
		status := Running(node)
		status.Containers[0].MemoryZones = []string{"node-8"}
		status.PendingKubeletConfig = "config.yaml has changed since the kubelet started"
		status.Sources = append(status.Sources,
			query.Source{Name: query.SourceHardware, Detail: "node8/distance has 3 entries for 2 nodes"},
			query.Source{Name: query.SourceCheckpoints, Detail: "kubelet_internal_checkpoint is not found; point --device-plugins-dir at its directory"})
		return status
	},
	"denied": func() *query.Status {
		status := Running(ledgertest.New("gpu-2", 2, 4, 1).Hold("ml/job", 2, gibibyte, 1, 1))
		status.Containers, status.Denied = nil, []query.Denial{{Namespace: "ml", Pod: "job", Container: "main", Rules: []string{"gpu-near-nic"}}}
		return status
	},
	"troubled": troubledNode,
}

// Many returns samples for the views of several nodes, which a transcript cannot reach without a cluster.
func Many() []*query.Status {
	var all []*query.Status
	for _, name := range []string{"grouped", "many-zones", "gpu", "huge", "standalone"} {
		status := Samples[name]()
		if status.Ledger.Kubelet.Source != "" {
			status.Ledger.Kubelet.Source = name
		}
		all = append(all, status)
	}
	return all
}

// Golden compares got with a file. UPDATE=1 rewrites the file.
func Golden(t *testing.T, path, got string) {
	t.Helper()
	if os.Getenv("UPDATE") != "" {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if diff := cmp.Diff(string(want), got); diff != "" || err != nil {
		t.Errorf("%s: %v (-want +got):\n%s", path, err, diff)
	}
}

func unreadNode() *query.Status {
	status := Running(ledgertest.New("old-1", 2, 4, 0))
	status.Sources[4] = query.Source{Name: query.SourcePodResources, Detail: "connection refused"}
	return status
}

func troubledNode() *query.Status {
	node := ledgertest.New("edge-1", 2, 8, 1).Under("best-effort", "container").
		Hold("t/drifted", 2, gibibyte, 0, 0).Hold("t/far-gpu", 2, gibibyte, 0, 0).Hold("t/intruder", 0, 0, 0).Hold("t/moved-memory", 2, gibibyte, 0, 1).
		Hold("t/nic", 2, gibibyte, 0, 1).Hold("t/sound", 2, gibibyte, 0, 1).Hold("t/unpinned", 2, 0, 0, 1).Hold("t/unread", 2, gibibyte, 0, 1).
		Hold("t/waiting", 0, 0, 0).Hold("t/x\x1b[2J", 2, 0, 0, 0)
	nic := nrt.Device{Resource: "example.com/nic", ID: "vf0"}
	node.Devices = append(node.Devices, nic, nrt.Device{Resource: "example.com/nic", ID: "vf1", Unhealthy: true})
	node.Pods[1].Containers[0].Devices = node.Devices[1:2]
	node.Pods[4].Containers[0].Devices = []nrt.Device{nic}
	node.Pods[5].Containers[0].Claimed = []nrt.Claimed{{Claim: "c", Driver: "fpga.example.com", Pool: "edge-1", Device: "f0"}}
	node.Pods[5].Containers[0].Memory = append(node.Pods[5].Containers[0].Memory, nrt.Block{Resource: "hugepages-1Gi", Bytes: gibibyte, Zones: []int{1}})
	node.Zones[1].Resources["hugepages-1Gi"] = nrt.Amount{Capacity: 4 * gibibyte, Allocatable: 4 * gibibyte, Available: 3 * gibibyte}
	node.Zones[1].KernelID = 8

	status := Running(node)
	status.DRADevices = []input.Device{
		{Driver: "fpga.example.com", Pool: "edge-1", ID: "f0", Zones: []string{"node-1"}, Claim: "t/c"},
		{Driver: "fpga.example.com", Pool: "edge-1", ID: "f1", Zones: []string{"node-1"}},
	}
	live := status.Containers
	SetCpuset(node.Ledger, &live[0].Container, []int{2, 3, 30})
	live[2].CPUs, live[2].Overlaps = []int{0, 1, 2}, []input.Overlap{{Owner: "t/drifted/main", CPUs: []int{2}}}
	live[3].MemoryZones = []string{"node-0"}
	live[6].Locality = &input.Locality{Memory: map[string]float64{"node-0": 0.6, "node-1": 0.4}, MemoryBytes: gibibyte}
	live[7].Live = false
	status.Containers = slices.Delete(live, 8, 9)
	status.Excluded.Resources = []string{"memory"}
	status.Sources[1] = query.Source{Name: query.SourceCRI, Detail: "/run/containerd/containerd.sock: no such file; point --cri-socket at the runtime's socket"}
	status.Sources[2] = query.Source{Name: query.SourceEBPF, Off: true}
	status.Sources[3] = query.Source{Name: query.SourceNRI, Detail: "/var/run/nri/nri.sock: no such file; see topokeeper enable-nri"}
	status.Sources[5] = query.Source{Name: query.SourcePolicy, Detail: "a.rego:3: unexpected eof\nb.rego:7: var x is unsafe"}
	return status
}
