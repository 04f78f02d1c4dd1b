package nrt_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/test/ledgertest"
)

func TestFitFollowsTheKubeletsVersion(t *testing.T) {
	const gi = ledgertest.Gi
	const (
		unknown  = "cannot tell"
		unpinned = "fits []"
		noZone   = "does not fit TopologyAffinityError"
		noMemory = "does not fit UnexpectedAdmissionError"
	)
	node := func() ledgertest.Node { return ledgertest.New("n", 2, 4, 2) }
	withResources := func(container string, limits ...string) *corev1.Pod {
		pod := ledgertest.Pod("ml/new", container)
		pod.Spec.Resources = &corev1.ResourceRequirements{Limits: ledgertest.Resources(limits...)}
		return pod
	}
	classed := withResources("main cpu=10 memory=1Gi")
	classed.Status.QOSClass = corev1.PodQOSBestEffort
	gatedOff := node()
	gatedOff.Kubelet.FeatureGates = map[string]bool{"PodLevelResources": false}
	farGPUs := node().Under("best-effort", "container").Hold("ml/a", 0, 63*gi, 0, 1)
	farGPUs.Devices = farGPUs.Devices[2:]
	// On 1.31 a multi-zone pod has joined a single-zone one, and the checkpoint says so.
	mixed := node().Under("restricted", "container").Hold("ml/a", 0, gi, 0, 0).Hold("ml/b", 0, 70*gi, 0, 1, 0)
	mixed.Zones[0].MemoryGroup, mixed.Zones[1].MemoryGroup = []int{0, 1}, []int{0, 1}

	versions := []string{"v1.31.4", "v1.33.4-eks-5308cf7", "v1.34.3", "v1.36.0+k3s1", "v1.37.1-gke.100", ""}
	for name, tc := range map[string]struct {
		node ledgertest.Node
		pod  *corev1.Pod
		want []string
	}{
		"versions agree on most pods": {
			node(), ledgertest.Pod("ml/new", "main cpu=10 memory=1Gi"),
			[]string{noZone, noZone, noZone, noZone, noZone, noZone},
		},
		"memory that joins a zone with single-zone memory": {
			node().Under("restricted", "container").Hold("ml/a", 0, gi, 0, 1), ledgertest.Pod("ml/new", "main cpu=10 memory=70Gi"),
			[]string{"fits [node-0 node-1]", noMemory, noMemory, noMemory, noMemory, unknown},
		},
		"the checkpoint's groups decide where blocks overlap": {
			mixed, ledgertest.Pod("ml/new", "main cpu=1 memory=1Gi"),
			[]string{noZone, noZone, noZone, noZone, noZone, noZone},
		},
		"devices only in a zone whose memory is taken": {
			farGPUs, ledgertest.Pod("ml/new", "main cpu=2 memory=4Gi nvidia.com/gpu=1"),
			[]string{"fits [node-0 node-1]", "fits [node-0 node-1]", "fits [node-0 node-1]", noMemory, noMemory, unknown},
		},
		"an empty spec.resources": {
			node(), withResources("main cpu=10 memory=1Gi"),
			[]string{noZone, noZone, unpinned, unpinned, noZone, unknown},
		},
		"an empty spec.resources on a pod that fits either way": {
			node(), withResources("main cpu=2 memory=1Gi"),
			[]string{"fits [node-0]", "fits [node-0]", unpinned, unpinned, "fits [node-0]", unpinned},
		},
		"an empty spec.resources with the gate off": {
			gatedOff, withResources("main cpu=10 memory=1Gi"),
			[]string{noZone, noZone, noZone, noZone, noZone, noZone},
		},
		"the class that the API server gave": {
			node(), classed,
			[]string{unpinned, unpinned, unpinned, unpinned, unpinned, unpinned},
		},
		"pod-level resources": {
			node(), withResources("main cpu=10 memory=1Gi", "cpu=10", "memory=1Gi"),
			[]string{noZone, noZone, unpinned, unpinned, unpinned, unknown},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, tc.node.Kubelet.Version = range versions {
				fit := tc.node.Fit(tc.pod, nil)
				outcome := strings.TrimSpace(fmt.Sprint(fit.Verdict, " ", fit.Reason))
				if fit.Verdict == nrt.Fits {
					outcome += fmt.Sprint(" ", fit.Placements[0].Zones)
				}
				got = append(got, outcome)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("under %q (-want +got):\n%s", versions, diff)
			}
		})
	}
}

func TestAResizedPodCountsForWhatIsAllocated(t *testing.T) {
	growing, shrinking, whole := ledgertest.Pod("ml/a", "sidecar cpu=1", "main cpu=6 memory=1Gi"), ledgertest.Pod("ml/b", "main cpu=1"), ledgertest.Pod("ml/c", "main")
	growing.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", AllocatedResources: ledgertest.Resources("cpu=2", "memory=1Gi")}}
	growing.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "sidecar", AllocatedResources: ledgertest.Resources("cpu=500m")}}
	shrinking.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", AllocatedResources: ledgertest.Resources("cpu=3")}}
	whole.Spec.Resources, whole.Spec.Overhead = &corev1.ResourceRequirements{Requests: ledgertest.Resources("cpu=9")}, ledgertest.Resources("cpu=250m")
	whole.Status.AllocatedResources = ledgertest.Resources("cpu=1250m")
	got := nrt.Headroom(ledgertest.Resources("cpu=8", "memory=8Gi"), []*corev1.Pod{growing, shrinking, whole})
	if diff := cmp.Diff(ledgertest.Resources("cpu=1250m", "memory=7Gi"), got); diff != "" {
		t.Errorf("Headroom (-want +got):\n%s", diff)
	}
}

func TestAnExtendedResourceFromDRAIsLeftToTheScheduler(t *testing.T) {
	const note = " comes from DRA, so it is left to the scheduler, and the topology manager does not align it"
	for name, want := range map[string][]string{
		"example.com/fpga":                       {"fits", "main [node-0] aligned=true", "example.com/fpga" + note},
		"deviceclass.resource.kubernetes.io/tpu": {"fits", "main [node-0] aligned=true", "deviceclass.resource.kubernetes.io/tpu" + note},
		// This node has a device plugin for it, which comes first.
		ledgertest.GPU: {"fits", "main [node-1] aligned=true"},
	} {
		pod := ledgertest.Pod("ml/new", "main cpu=2 memory=1Gi "+name+"=2")
		pod.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{
			RequestMappings: []corev1.ContainerExtendedResourceRequest{{ResourceName: "example.com/fpga"}, {ResourceName: ledgertest.GPU}},
		}
		for _, headroom := range []corev1.ResourceList{nil, ledgertest.Resources("pods=1", "cpu=8", "memory=8Gi", "nvidia.com/gpu=3")} {
			got := describeFit(ledgertest.New("n", 2, 4, 2).Hold("ml/a", 0, 0, 1, 0).Fit(pod, headroom))
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s with headroom %v (-want +got):\n%s", name, headroom, diff)
			}
		}
	}
}
