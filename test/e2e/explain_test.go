//go:build e2e

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/nrt"
)

var (
	explainFull = flag.Bool("explain.full", false, "predict 18 pods under each setup of the kubelet, not a few under one")
	explainSeed = flag.Uint64("explain.seed", 1, "seed of the pods to predict")
)

const labGPU = "example.com/gpu"

// The first is the lab's own.
var kubeletSetups = []struct {
	policy, scope string
	wholeCores    bool
}{
	{"single-numa-node", "container", false},
	{"single-numa-node", "pod", false},
	{"restricted", "container", false},
	{"restricted", "pod", false},
	{"best-effort", "container", false},
	{"none", "container", false},
	{"restricted", "container", true},
}

// startDevicePlugin gives each zone four GPUs until the test ends.
func startDevicePlugin(t *testing.T) {
	t.Helper()
	copyToNode(t, buildProgram(t, "./test/deviceplugin"), "/bin/deviceplugin")
	pid := onNode(t, "setsid deviceplugin >/share/deviceplugin.log 2>&1 & echo $!")
	t.Cleanup(func() {
		onNode(t, "kill "+pid)
		awaitAvailable(t, labGPU)
	})
	awaitGPUs(t)
}

func TestExplain(t *testing.T) {
	startDevicePlugin(t)
	t.Run("split GPUs", testSplitGPUs)

	setups, count := kubeletSetups[:1], 8
	if *explainFull {
		setups, count = kubeletSetups, 18
	}
	for i, setup := range setups {
		t.Run(fmt.Sprintf("%s, %s scope, whole cores %v", setup.policy, setup.scope, setup.wholeCores), func(t *testing.T) {
			if i > 0 {
				reconfigureKubelet(t, map[string]any{
					"topologyManagerPolicy": setup.policy, "topologyManagerScope": setup.scope,
					"cpuManagerPolicyOptions": map[string]string{"full-pcpus-only": fmt.Sprint(setup.wholeCores)},
				})
			}
			awaitAttribute(t, "topologyManagerPolicy", setup.policy)
			awaitAttribute(t, "topologyManagerScope", setup.scope)
			awaitGPUs(t)
			testPredictions(t, rand.New(rand.NewPCG(*explainSeed, uint64(i))), count, setup.policy)
		})
	}
}

// awaitGPUs waits for the Node too, which the kubelet updates only every ten seconds.
func awaitGPUs(t *testing.T) {
	t.Helper()
	awaitAvailable(t, labGPU, 4, 4)
	eventually(t, "the Node to offer the GPUs", func() error {
		node, err := core.Nodes().Get(t.Context(), nodeName, metav1.GetOptions{})
		if err == nil && node.Status.Allocatable.Name(labGPU, resource.DecimalSI).Value() != 8 {
			err = fmt.Errorf("it offers %v", node.Status.Allocatable)
		}
		return err
	})
}

func withGPUs(c corev1.Container, count int) corev1.Container {
	c.Resources.Limits[labGPU] = *resource.NewQuantity(int64(count), resource.DecimalSI)
	return c
}

func testSplitGPUs(t *testing.T) {
	a := createPod(t, newPod("a", withGPUs(pinned("main", 2, "64Mi"), 2)))
	awaitVerdict(t, a)
	b := startPod(t, newPod("b", withGPUs(pinned("main", 2, "64Mi"), 2)))
	awaitPod(t, a, corev1.PodRunning)
	awaitAvailable(t, labGPU, 2, 2)
	expect := func(command string, wants ...string) {
		t.Helper()
		eventually(t, command+" to show what is so", func() error {
			out, _ := run("", cli, strings.Fields(command)...) // The status is a verdict.
			for _, want := range wants {
				if !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
					return fmt.Errorf("%q is missing from:\n%s", want, out)
				}
			}
			t.Logf("$ topokeeper %s\n%s", command, out)
			return nil
		})
	}
	expect("topology", "#. AA 0-3", "example.com/gpu [", "B default/b/main cpu 4-5, memory 64Mi, example.com/gpu 2")
	expect("pods", "default/b main node-1:4-5 node-1:64Mi node-1:example.com/gpu=2 aligned", " shared")
	expect("explain b", "default/b is already admitted", "main node-1")
	expect("doctor", "ok fingerprint", "ok rbac", "ok nri", "Problems: 0.")

	four := awaitPod(t, createPod(t, newPod("four", withGPUs(pinned("main", 1, "64Mi"), 4))), corev1.PodFailed)
	awaitEvent(t, four, "No zone fits container main. node-0 has 2 of the 4 example.com/gpu wanted; held by default/a (2). node-1 has 2 of the 4 example.com/gpu wanted; held by default/b (2).")
	deletePod(t, a, b)
	expect("explain four", "was rejected by lab-node with TopologyAffinityError at", "node-1 example.com/gpu 4 2 2 default/b (2)", "As the node is now, default/four fits")
}

// testPredictions sends pods to a node on which earlier ones come and go.
func testPredictions(t *testing.T, r *rand.Rand, count int, policy string) {
	wide := policy != "single-numa-node"
	var residents []*corev1.Pod
	verdicts := map[nrt.Verdict]int{}
	for i := range count {
		pod := randomPod(r, fmt.Sprint("random-", i), wide)
		if wide && i == 0 {
			// Only an empty node takes a pod that spans its zones, and chance seldom leaves it so.
			pod.Spec.InitContainers, pod.Spec.Containers[0].Resources = nil, pinned("main", 5, "3200Mi").Resources
			pod.Spec.Containers = pod.Spec.Containers[:1]
		}
		manifest, err := json.Marshal(pod)
		must(t, err)
		out, _ := run(string(manifest), cli, "explain", "-f", "-", "-o", "json") // The status repeats the verdict.
		var answers []struct{ Nodes []nrt.Fit }
		must(t, json.Unmarshal([]byte(out), &answers))
		fit := answers[0].Nodes[0]
		verdicts[fit.Verdict]++

		pod = awaitVerdict(t, createPod(t, pod))
		actual := nrt.Fits
		if pod.Status.Phase == corev1.PodFailed {
			actual = nrt.DoesNotFit
		} else {
			residents = append(residents, pod)
		}
		t.Logf("%s beside %d: %s %s", describePod(pod), len(residents), actual, pod.Status.Reason)
		if fit.Verdict != actual || fit.Reason != pod.Status.Reason {
			t.Errorf("the kubelet says %q, but explain said:\n%s\n%s", pod.Status.Message, out, topokeeper(t, "topology"))
		}
		ledger := awaitLedger(t, residents)
		for _, placed := range fit.Placements {
			// Where the kubelet has more devices to choose from than it needs, and no zone to keep to, it takes any.
			unaligned := policy == "none" || policy == "best-effort" && !placed.Aligned && strings.Contains(describePod(pod), labGPU)
			if unaligned && len(placed.Zones) == 0 {
				continue
			}
			if zones := zonesHeld(ledger, pod.Name, placed.Container); actual == nrt.Fits && !slices.Equal(zones, placed.Zones) {
				t.Errorf("container %s is in %v, but explain said %v", placed.Container, zones, placed.Zones)
			}
		}
		if actual == nrt.DoesNotFit && !strings.HasPrefix(pod.Status.Reason, "OutOf") {
			awaitEvent(t, pod, "NUMARejection: "+strings.ToUpper(fit.Why[:1])+fit.Why[1:])
		}
		if len(residents) > 0 && (actual == nrt.DoesNotFit && r.IntN(3) > 0 || r.IntN(4) == 0) {
			leaver := r.IntN(len(residents))
			deletePod(t, residents[leaver])
			residents = slices.Delete(residents, leaver, leaver+1)
			awaitLedger(t, residents)
		}
	}
	if verdicts[nrt.Fits] < count/8 || verdicts[nrt.DoesNotFit] < count/8 {
		t.Errorf("the verdicts are too one-sided to prove much: %v", verdicts)
	}
	// One request is much quicker than the cleanups, which go one by one.
	kubectl(t, "delete", "pods", "--selector", "e2e/random")
	awaitLedger(t, nil)
}

// randomPod returns a Guaranteed pod that never starts, as it waits for a volume.
// So it costs the emulator nothing, and an init container frees no memory between a prediction and its test.
func randomPod(r *rand.Rand, name string, wide bool) *corev1.Pod {
	container := func(name string, cpus, gpus int) corev1.Container {
		c := pinned(name, 1+r.IntN(cpus), fmt.Sprint([]int{64, 128, 400, 900, 1500}[r.IntN(5)], "Mi"))
		if r.IntN(6) == 0 {
			c.Resources.Limits["cpu"] = resource.MustParse("300m")
		}
		if r.IntN(5) == 0 {
			c.Resources.Limits["hugepages-2Mi"] = resource.MustParse(fmt.Sprint(16*(1+r.IntN(3)), "Mi"))
		}
		if r.IntN(3) == 0 {
			c = withGPUs(c, 1+r.IntN(gpus))
		}
		return c
	}
	pod := newPod(name, container("main", 3, 4))
	if wide && r.IntN(3) == 0 {
		main := pinned("main", 5+r.IntN(2), []string{"3200Mi", "3200Mi", "3200Mi", "500Mi"}[r.IntN(4)])
		if r.IntN(3) == 0 {
			main = withGPUs(main, 4+r.IntN(3))
		}
		pod.Spec.Containers[0] = main
	} else if r.IntN(3) == 0 {
		pod.Spec.Containers = append(pod.Spec.Containers, container("second", 2, 2))
	}
	if r.IntN(4) == 0 {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container("init", 3, 2))
	}
	if r.IntN(5) == 0 {
		sidecar := container("sidecar", 1, 1)
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, r.IntN(len(pod.Spec.InitContainers)+1), sidecar)
	}
	pod.APIVersion, pod.Kind, pod.Labels = "v1", "Pod", map[string]string{"e2e/random": ""}
	pod.Spec.Volumes = []corev1.Volume{{Name: "absent", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "absent"}}}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "absent", MountPath: "/absent"}}
	return pod
}

func describePod(pod *corev1.Pod) string {
	var parts []string
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		limits, _ := json.Marshal(c.Resources.Limits) // Quantities always encode.
		parts = append(parts, c.Name+strings.ReplaceAll(string(limits), `"`, ""))
	}
	return strings.Join(parts, " ")
}

// awaitVerdict waits until the kubelet has admitted or rejected a pod.
func awaitVerdict(t *testing.T, pod *corev1.Pod) (live *corev1.Pod) {
	t.Helper()
	eventually(t, "the kubelet's verdict on "+pod.Name, func() (err error) {
		if live, err = core.Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{}); err == nil && live.Status.StartTime == nil {
			err = fmt.Errorf("pod %s has no start time", pod.Name)
		}
		return err
	})
	return live
}

// awaitLedger waits until the agent has seen just these pods admitted in the namespace.
func awaitLedger(t *testing.T, pods []*corev1.Pod) *nrt.Ledger {
	t.Helper()
	var want []string
	for _, pod := range pods {
		want = append(want, pod.Name)
	}
	slices.Sort(want)
	var ledgers []*nrt.Ledger
	eventually(t, fmt.Sprint("the agent to see ", want), func() error {
		ledgers = nil
		must(t, json.Unmarshal([]byte(topokeeper(t, "topology", "-o", "json")), &ledgers))
		var got []string
		for _, pod := range ledgers[0].Pods {
			if pod.Admitting {
				return fmt.Errorf("%s is being admitted", pod.Name)
			}
			if pod.Namespace == podNamespace {
				got = append(got, pod.Name)
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("it sees %v", got)
		}
		return nil
	})
	return ledgers[0]
}

func zonesHeld(ledger *nrt.Ledger, pod, container string) []string {
	var zones []string
	for i, zone := range ledger.Zones {
		for _, p := range ledger.Pods {
			for _, c := range p.Containers {
				holds := slices.ContainsFunc(c.CPUs, func(cpu int) bool { return slices.Contains(zone.CPUs, cpu) }) ||
					slices.ContainsFunc(c.Memory, func(b nrt.Block) bool { return slices.Contains(b.Zones, i) }) ||
					slices.ContainsFunc(c.Devices, func(d nrt.Device) bool { return slices.Contains(d.Zones, i) })
				if holds && p.Name == pod && c.Name == container {
					zones = append(zones, zone.Name)
				}
			}
		}
	}
	return zones
}
