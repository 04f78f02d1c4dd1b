//go:build integration

package integration

import (
	"slices"
	"testing"

	"github.com/topokeeper/topokeeper/test/sim"
)

// run admits a pod and starts it, with a cgroup that has these CPUs and memory zones.
func (r *rig) run(pod sim.Pod, cpus, mems string) sim.Pod {
	r.t.Helper()
	pod = r.admit(pod)
	r.setCgroup(pod, cpus, mems, "anon N0=4096 N1=4096\nfile N0=0 N1=0\n")
	must(r.t, r.Runtime.Run(r.ctx, pod))
	return pod
}

func (r *rig) stateFlag() string { return "--state-dir=" + r.Path("state") }

func TestPodsAndTheAuditReportTheSameContainers(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.run(r.Pinned("hog", 1, 2, 3, 4, 5, 6, 7), "1-7", "0")

	// It has a fractional CPU, so only its memory and GPU are pinned: to the zone whose CPUs hog has.
	slow := sim.Shared("slow")
	slow.Containers[0].Memory, slow.Containers[0].GPUs = sim.Gi, []string{sim.GPUName(0, 0)}
	r.run(slow, "0,8-15", "0")
	r.awaitAnswer(0, []string{"pods", r.stateFlag()}, "node-0:1-7 node-0:1Gi - aligned",
		"misaligned: it has "+sim.GPU+" and pinned memory in node-0, where other pods hold the CPUs, so the shared CPUs that it runs on are in node-1")
	r.awaitEvent("slow", "PolicyAudit", "shared-cpus-away")

	// The CPU manager forgets a pod, and its container restarts in the shared pool.
	lost := r.admit(r.Pinned("lost", 8, 9))
	r.awaitAvailable("cpu", 0, 6)
	r.change(func(s *sim.State) {
		i := slices.IndexFunc(s.Pods, func(p sim.Pod) bool { return p.Name == "lost" })
		lost.Containers = []sim.Container{{Name: "app", Memory: sim.Gi, Zone: 1}}
		s.Pods[i] = lost
	})
	r.setCgroup(lost, "0,8-15", "1", "anon N0=0 N1=4096\nfile N0=0 N1=0\n")
	must(t, r.Runtime.Run(r.ctx, lost))
	r.awaitAnswer(0, []string{"pods", r.stateFlag()}, "misaligned: the CPU manager has lost its 2 exclusive CPUs")
	r.awaitEvent("lost", "PolicyAudit", "exclusive-cpus-lost")
}

func TestTheCommandsKnowCPUsThatADRADriverPins(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.change(func(s *sim.State) { s.NoCPUManager, s.Policy = true, "none" })
	r.startAgent()
	r.awaitReady()
	pod := r.Pinned("db", 8, 9)
	pod.Containers[0].ClaimsCPUs = true
	r.run(pod, "8-9", "1")
	r.awaitAnswer(0, []string{"pods", r.stateFlag()}, "/db app node-1:8-9 ")
	r.awaitAnswer(0, []string{"topology", r.stateFlag()}, "cpu 6 of 8 free AA .. .. .. 8-15")
	r.awaitAnswer(0, []string{"doctor", r.stateFlag()}, "dra-driver-cpu pins the CPUs", "Problems: 0.")
}

func TestTheCommandsSayHowOldTheStateIs(t *testing.T) {
	t.Parallel()
	r := startRig(t, "--sleep-interval=200ms")
	r.awaitAnswer(0, []string{"diff", r.stateFlag()}, "No differences")
	r.Kubelet.Stop()
	for command, status := range map[string]int{"diff": 2, "pods": 0, "topology": 0} {
		r.awaitAnswer(status, []string{command, r.stateFlag()}, r.name+": who holds what is ", "s old, from 20")
	}
}

func TestKubectlsFlags(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.awaitAnswer(2, []string{"cleanup", "--dry-run", "--as=nobody"}, `User "nobody" cannot list`)
	r.gate.SetStalled(true)
	r.awaitAnswer(2, []string{"pods", "--kubeconfig", r.Path("kubeconfig"), "--request-timeout=100ms"}, "looking for agents", "Client.Timeout exceeded")
}

func TestPodsAndTopologyNameTheRuleThatDenies(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.write("policies/closed.rego", "# METADATA\n# custom: {at: {node: deny}}\npackage topokeeper.rules.closed\n\ndeny contains \"no\" if input.container.exclusive\n")
	r.startAgent()
	r.awaitReady()
	pod := r.admit(r.Pinned("job", 8, 9))
	r.awaitAvailable("cpu", 7, 6)
	if err := r.Runtime.Run(r.ctx, pod); err == nil {
		t.Fatal("the container was created")
	}
	r.awaitAnswer(0, []string{"pods", r.stateFlag(), "--verdict=denied"}, "/job app node-1:8-9", "denied by closed")
	r.awaitAnswer(0, []string{"topology", r.stateFlag()}, r.name+"/job/app is denied by closed")
}
