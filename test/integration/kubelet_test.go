//go:build integration

package integration

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/test/sim"
)

func TestRestartWithoutCheckpointsFreesNoCPUs(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	a, b := r.admit(r.Pinned("a", 2, 3)), r.admit(r.Pinned("b", 8))
	r.awaitAvailable("cpu", 5, 7)
	r.awaitCounted("a", "b")
	writes := r.writes()

	// The kubelet writes empty checkpoints, and then takes its pods up one by one.
	r.Kubelet.Stop()
	r.change(func(s *sim.State) { s.Pods = nil })
	must(t, r.Kubelet.Start())
	r.awaitUnready("lists none of its running pods")
	bare := b
	bare.Containers = []sim.Container{{Name: "app"}}
	must(t, r.Kubelet.Admit(a, bare))
	r.awaitUnready("has not given 1 running pods their CPUs")
	must(t, differ(writes, r.writes()))

	r.change(func(s *sim.State) { s.Pods = []sim.Pod{a, b} })
	r.awaitReady()
	r.awaitAvailable("cpu", 5, 7)
}

func TestAnEditedFileIsPublishedOnlyAfterARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	flags := []string{"--kubelet-config-uri=file://" + r.Path("kubelet/config.yaml"), "--kubelet-config-dir=" + r.Path("drop-ins"), "--sleep-interval=200ms"}
	r.startAgent(flags...)
	r.awaitReady()
	must(t, os.Mkdir(r.Path("drop-ins"), 0o755))
	r.write("drop-ins/10-user.conf", "kind: KubeletConfiguration\ntopologyManagerPolicy: restricted\n")
	for range 2 {
		r.awaitStatus("the edit is pending", func(s *query.Status) error {
			return differ(true, strings.Contains(s.PendingKubeletConfig, "when the kubelet restarts") && s.Ledger.Kubelet.TopologyPolicy == "single-numa-node")
		})
		r.stopAgent()
		r.startAgent(flags...)
		r.awaitReady()
	}
	must(t, differ(1, r.writes()))

	r.Kubelet.Stop()
	must(t, r.Kubelet.Start())
	r.awaitAttribute("topologyManagerPolicy", "restricted")
	r.awaitStatus("nothing is pending", func(s *query.Status) error { return differ("", s.PendingKubeletConfig) })
}

func TestADeviceCheckpointOutsideTheKubeletsDirectory(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	pod := r.Pinned("train", 2)
	pod.Containers = append([]sim.Container{{Name: "load", Init: true, GPUs: []string{sim.GPUName(0, 0)}}}, pod.Containers...)
	r.admit(pod)
	must(t, errors.Join(os.Rename(r.Path("kubelet/device-plugins"), r.Path("fixed")), os.Mkdir(r.Path("kubelet/device-plugins"), 0o755)))
	r.startAgent()
	r.awaitStatus("the file is missed", func(s *query.Status) error {
		return differ(true, strings.Contains(s.Fault(query.SourceCheckpoints), "point --device-plugins-dir at"))
	})

	r.stopAgent()
	r.startAgent("--device-plugins-dir=" + r.Path("fixed"))
	r.awaitAvailable(sim.GPU, 1, 2)
	r.awaitMetric(`topokeeper_source_up{source="checkpoints"}`, 1)
	r.write("fixed/kubelet_internal_checkpoint", `{"Data":{"PodDeviceEntries":null}}`)
	r.awaitAvailable(sim.GPU, 2, 2)
}

func TestAnOddDistanceRowCostsOnlyThoseCosts(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.write("sys/devices/system/node/node1/distance", "21 10 21\n")
	r.startAgent()
	r.awaitReady()
	r.await("the known costs", func(object *v1alpha2.NodeResourceTopology) error {
		return differ("[{node-0 10} {node-1 21}] [{node-1 10}]", fmt.Sprint(object.Zones[0].Costs, object.Zones[1].Costs))
	})
	r.awaitStatus("the fault is named", func(s *query.Status) error {
		return differ(true, strings.Contains(s.Fault(query.SourceHardware), "node1/distance: 3 distances for 2 zones"))
	})
}

func TestKernelZoneNamesReachEveryOutput(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	must(t, os.Rename(r.Path("sys/devices/system/node/node1"), r.Path("sys/devices/system/node/node8")))
	r.write("sys/devices/system/node/online", "0,8\n")
	r.change(func(s *sim.State) { s.NoMemoryManager = true })
	r.startAgent("--zone-names=kernel")
	r.awaitReady()
	pod := r.admit(unpinnedMemory(r.Pinned("db", 8)))
	r.setCgroup(pod, "8", "0,8", "anon N0=0 N8=67108864\nfile N0=0 N8=0\n")
	must(t, r.Runtime.Run(r.ctx, pod))

	r.await("the zones' names", func(object *v1alpha2.NodeResourceTopology) error {
		return differ("node-8 node-8", object.Zones[1].Name+" "+object.Zones[0].Costs[1].Name)
	})
	r.awaitStatus("the container's zones", func(s *query.Status) error {
		if len(s.Containers) == 0 || s.Containers[0].Locality == nil {
			return errors.New("nothing is measured")
		}
		return differ("[node-8] map[node-0:0 node-8:1]", fmt.Sprint(s.Containers[0].CPUZones, s.Containers[0].Locality.Memory))
	})
	if page := r.metrics(); strings.Contains(page, `zone="node-1"`) || !strings.Contains(page, `zone="node-8"`) {
		t.Errorf("the metrics do not all name node-8:\n%s", page)
	}
	eventually(t, "the warning", func() error { return differ(true, strings.Contains(r.agentLog(), "set --zone-names=position")) })
}

func unpinnedMemory(pod sim.Pod) sim.Pod {
	pod.Containers[0].Memory = 0
	return pod
}

func TestWithTheMemoryManagerOffMeasuredMemoryDecides(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.change(func(s *sim.State) { s.NoMemoryManager = true })
	near, far := r.admit(unpinnedMemory(r.Pinned("near", 2, 3))), r.admit(unpinnedMemory(r.Pinned("far", 8, 9)))
	const inZone0 = "anon N0=1073741824 N1=4096\nfile N0=0 N1=0\n"
	r.setCgroup(near, "2-3", "0-1", inZone0)
	r.setCgroup(far, "8-9", "0-1", inZone0)
	must(t, errors.Join(r.Runtime.Run(r.ctx, near), r.Runtime.Run(r.ctx, far)))
	r.startAgent()
	r.awaitReady()
	r.awaitPodVerdicts(map[string]string{"near": "aligned", "far": "misaligned"})
}

func TestCPUsThatADRADriverPinsAreExclusive(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.change(func(s *sim.State) { s.NoCPUManager = true })
	r.startAgent()
	r.awaitReady()
	pod := r.Pinned("db", 8, 9)
	pod.Containers[0].ClaimsCPUs = true
	pod = r.admit(pod)
	r.setCgroup(pod, "8-9", "1", "anon N0=0 N1=4096\nfile N0=0 N1=0\n")
	must(t, r.Runtime.Run(r.ctx, pod))
	r.awaitAvailable("cpu", 8, 6)
	r.awaitStatus("the container is exclusive", func(s *query.Status) error {
		return differ(true, len(s.Containers) == 1 && s.Containers[0].Exclusive != nil && *s.Containers[0].Exclusive && len(s.Containers[0].AssignedCPUs) == 2)
	})
	r.remove(pod)
	r.awaitAvailable("cpu", 8, 8)
}

func TestTheKubeletsVersionComesFromTheNode(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	for _, version := range []string{"v1.31.4-eks-1", "v1.32.3"} {
		patch := fmt.Appendf(nil, `{"status":{"nodeInfo":{"kubeletVersion":%q}}}`, version)
		_, err := api.Core.Nodes().Patch(r.ctx, r.name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		must(t, err)
		r.awaitStatus("the version", func(s *query.Status) error {
			if time.Since(s.KubeletRead) > time.Hour {
				return fmt.Errorf("the kubelet was read at %v", s.KubeletRead)
			}
			return differ(version, s.Ledger.Kubelet.Version)
		})
	}
}
