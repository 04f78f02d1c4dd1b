//go:build linux

package plugin

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/test/sim"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil }) != nil {
		t.Fatal("never: " + what)
	}
}

// runAgent runs an agent without a cluster. Its output is blocked from the start.
func runAgent(t *testing.T, node *sim.Node, rule string) *Agent {
	must(t, errors.Join(os.Mkdir(node.Path("policies"), 0o755), os.WriteFile(node.Path("policies/rule.rego"), []byte(rule), 0o644)))
	ctx := t.Context()
	engine, err := policies.Load(ctx, policies.Options{PolicyDir: node.Path("policies"), Timeout: time.Second})
	must(t, err)
	log := policies.OpenLog(policies.LogOptions{})
	agent, err := New(ctx, Options{
		Node: "n", Sysfs: node.Path("sys"), Cgroupfs: node.Path("cgroup"), KubeletDir: node.Kubelet.Dir, PodResourcesSocket: node.Kubelet.Socket,
		NRISocket: node.Runtime.NRISocket, CRISocket: node.Runtime.CRISocket, Engine: engine, Log: log, PolicyTimeout: time.Second,
		Print: func(*v1alpha2.NodeResourceTopology) { <-ctx.Done() },
	})
	must(t, err)
	stopped := make(chan error)
	go func() {
		agent.Run(ctx)
		stopped <- log.Close()
	}()
	t.Cleanup(func() { must(t, <-stopped) })
	eventually(t, "ready and connected", func() bool { return agent.Ready() == nil && len(node.Runtime.Syncs()) > 0 })
	return agent
}

func startNode(t *testing.T) *sim.Node {
	node, err := sim.Start(sim.TwoSockets)
	must(t, err)
	t.Cleanup(node.Close)
	return node
}

func TestAgentFollowsTheKubeletThoughItsOutputIsBlocked(t *testing.T) {
	node := startNode(t)
	agent := runAgent(t, node, "package topokeeper.rules.far\n\ndeny contains \"too far\" if input.container.cpuZones == [\"node-1\"]\n")
	near, far := node.Pinned("near", 2, 3), node.Pinned("far", 8)
	must(t, errors.Join(node.Kubelet.Admit(near, far), node.Runtime.Run(t.Context(), near)))
	if err := node.Runtime.Run(t.Context(), far); err == nil || !strings.Contains(err.Error(), "denied by topokeeper: [far] too far") {
		t.Errorf("creation gave %v", err)
	}
	eventually(t, "both pods are charged, and one runs", func() bool {
		status := agent.status()
		zones := status.Object.Zones
		return zones[0].Resources[0].Available.Value() == 5 && zones[1].Resources[0].Available.Value() == 7 && len(status.Containers) == 1
	})
}

func TestAnAgentNeedsNoEngineLogOrPrinter(t *testing.T) {
	node := startNode(t)
	options := Options{Node: "n", Sysfs: node.Path("sys"), KubeletDir: node.Kubelet.Dir, PodResourcesSocket: node.Kubelet.Socket, NRISocket: node.Runtime.NRISocket}
	once, err := New(t.Context(), options)
	must(t, err)
	must(t, once.Once(t.Context()))

	agent, err := New(t.Context(), options)
	must(t, err)
	if agent.Ready() == nil {
		t.Error("it is ready before it runs")
	}
	go agent.Run(t.Context())
	eventually(t, "ready and connected", func() bool { return agent.Ready() == nil && len(node.Runtime.Syncs()) > 0 })
	pod := node.Pinned("split", 2, 8) // A built-in rule warns of this.
	must(t, errors.Join(node.Kubelet.Admit(pod), node.Runtime.Run(t.Context(), pod)))
	eventually(t, "the container is in the status", func() bool { return len(agent.status().Containers) == 1 })
	if panics := testutil.ToFloat64(agent.metrics.panics); panics != 0 {
		t.Errorf("%v handlers panicked", panics)
	}
}

func TestStandaloneAgentJudgesByTheRuntimesDevices(t *testing.T) {
	node := startNode(t)
	node.Kubelet.Stop()
	card := node.Path("sys/devices/pci0000:80/0000:80:01.0")
	must(t, errors.Join(os.MkdirAll(card, 0o755), os.WriteFile(card+"/numa_node", []byte("1\n"), 0o644),
		os.MkdirAll(node.Path("sys/dev/char"), 0o755), os.Symlink(card, node.Path("sys/dev/char/226:0"))))
	agent := runAgent(t, node, `package topokeeper.rules.list

deny contains sprintf("%s in %s under %s", [d.id, d.zone, d.pcieRoot]) if some d in input.container.devices
`)
	request := node.Runtime.Request(sim.Shared("p"), sim.Container{Name: "c"})
	request.Container.Linux.Devices = []*api.LinuxDevice{{Path: "/dev/null", Type: "c", Major: 1, Minor: 3}, {Path: "/dev/dri/card0", Type: "c", Major: 226}}
	if err := node.Runtime.Create(t.Context(), request); err == nil || !strings.HasSuffix(err.Error(), "[list] /dev/dri/card0 in node-1 under pci0000:80") {
		t.Errorf("creation gave %v", err)
	}
	if object := agent.status().Object; len(object.Zones) != 2 || len(object.Attributes) != 0 {
		t.Errorf("object = %+v, want the machine's zones and nothing of a kubelet", object)
	}
}
