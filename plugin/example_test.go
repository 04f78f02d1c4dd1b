//go:build linux

package plugin_test

import (
	"context"
	"fmt"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"

	"github.com/topokeeper/topokeeper/plugin"
	"github.com/topokeeper/topokeeper/test/sim"
)

// With no cluster, the agent hands the object to Print. Here the node is simulated: on a real one the paths
// are /sys, /var/lib/kubelet and /var/lib/kubelet/pod-resources/kubelet.sock, and a daemon calls Run.
func ExampleAgent_Once() {
	node, err := sim.Start(sim.TwoSockets)
	if err != nil {
		panic(err)
	}
	defer node.Close()
	if err := node.Kubelet.Admit(node.Pinned("db", 8, 9, 10)); err != nil {
		panic(err)
	}

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	agent, err := plugin.New(ctx, plugin.Options{
		Node: "worker-1", Sysfs: node.Path("sys"), KubeletDir: node.Kubelet.Dir, PodResourcesSocket: node.Kubelet.Socket,
		Print: func(object *v1alpha2.NodeResourceTopology) {
			for _, zone := range object.Zones {
				cpu := zone.Resources[0]
				fmt.Println(zone.Name, "has", cpu.Available.Value(), "of", cpu.Capacity.Value(), "CPUs free")
			}
		},
	})
	if err != nil {
		panic(err)
	}
	if err := agent.Once(ctx); err != nil {
		panic(err)
	}
	// Output:
	// node-0 has 7 of 8 CPUs free
	// node-1 has 5 of 8 CPUs free
}
