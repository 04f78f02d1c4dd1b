//go:build integration

package integration

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/kernel"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

func TestUnreadableKubeletLeavesTheLastObject(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.admit(r.Pinned("a", 2, 3))
	r.awaitAvailable("cpu", 5, 8)
	r.awaitCounted("a")
	writes := r.writes()

	r.Kubelet.Stop()
	r.awaitUnready("kubelet.sock")
	r.change(func(s *sim.State) { s.Starting = true })
	must(t, r.Kubelet.Start())
	r.awaitUnready("the kubelet is starting")
	r.change(func(s *sim.State) { s.Starting, s.Throttled = false, true })
	r.awaitUnready("ResourceExhausted")
	if _, err := process.Get(r.ctx, r.address, "/healthz"); err != nil {
		t.Errorf("a restart would not help, but: %v", err)
	}
	must(t, differ(writes, r.writes()))

	must(t, r.Kubelet.Admit(r.Pinned("b", 8)))
	r.change(func(s *sim.State) { s.Throttled = false })
	r.awaitAvailable("cpu", 5, 7)
	r.awaitReady()
	must(t, differ(writes+1, r.writes()))
}

func TestDamagedCheckpointsLeaveTheListInCharge(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.admit(r.Pinned("a", 2, 3))
	r.write("kubelet/cpu_manager_state", `{"entries":{"x":`)
	r.write("kubelet/memory_manager_state", "\x00\x00")
	r.awaitMetric(`topokeeper_source_up{source="checkpoints"}`, 0)
	r.awaitAvailable("cpu", 5, 8)
	r.awaitAvailable("memory", sim.AllocatableMemory(0)-sim.Gi, sim.AllocatableMemory(1))
	r.awaitReady()
}

func TestAdmissionGoesOnWhileTheAPIServerIsDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.write("policies/no.rego", denyLabelled)
	r.startAgent()
	r.awaitReady()

	r.gate.SetDown(true)
	r.awaitUnready("stale")
	r.admit(r.Pinned("a", 2, 3))
	r.killAgent()
	syncs := len(r.Runtime.Syncs())
	r.startAgent()
	eventually(t, "NRI is connected", func() error { return differ(syncs+1, len(r.Runtime.Syncs())) })
	r.awaitDenial("forbidden")
	r.admit(r.Pinned("b", 8))
	must(t, differ(1, r.writes()))

	r.gate.SetDown(false)
	r.awaitAvailable("cpu", 5, 7)
	r.awaitReady()
}

// This test has a server of its own, which it kills.
func TestWaitsForTheCRDAndOutlivesTheServer(t *testing.T) {
	t.Parallel()
	server, err := apiserver.Start(t.Context())
	must(t, err)
	t.Cleanup(server.Close)
	r := newRig(t, server)
	must(t, apiserver.WriteKubeconfig(server.Config, r.Path("kubeconfig")))
	r.startAgent()
	r.awaitUnready("waiting for the CRD")
	must(t, server.InstallCRD(r.ctx))
	r.awaitAvailable("cpu", 7, 8)

	server.Kill()
	r.awaitUnready("stale")
	must(t, r.Kubelet.Admit(r.Pinned("static", 2)))
	must(t, server.Resume(r.ctx))
	back := time.Now()
	r.awaitAvailable("cpu", 6, 8)
	t.Logf("right again %s after the server was ready", time.Since(back))
	r.admit(r.Pinned("a", 8))
	r.awaitCounted("a")
}

func TestDeletedOrEditedObjectIsRestored(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	must(t, api.NRTs().Delete(r.ctx, r.name, metav1.DeleteOptions{}))
	r.awaitAvailable("cpu", 7, 8)
	r.overwrite("kubectl-edit", `"metadata":{"name":"`+r.name+`"}`)
	r.awaitAvailable("cpu", 7, 8)
	r.awaitReady()

	// A restart finds the object right, and leaves it alone.
	writes := r.writes()
	r.stopAgent()
	r.startAgent()
	r.awaitReady()
	must(t, differ(writes, r.writes()))
}

func TestYieldsToAnotherExporterAndNamesIt(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	overwrite := func() { r.overwrite("resource-topology-exporter", `"metadata":{"name":"`+r.name+`"}`) }
	for range 3 {
		overwrite()
		r.awaitAvailable("cpu", 7, 8)
	}
	writes := r.writes()
	overwrite()
	r.awaitUnready(`"resource-topology-exporter"`)
	if got := r.writes(); got > writes+1 {
		t.Errorf("%d writes after it should have yielded; only a trial write is allowed", got-writes)
	}
	// The other exporter has gone.
	r.awaitAvailable("cpu", 7, 8)
	r.awaitReady()
}

func TestObjectStaysExactWithoutTheRuntime(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.Runtime.Stop()
	r.awaitMetric(`topokeeper_source_up{source="nri"}`, 0)
	r.awaitMetric(`topokeeper_source_up{source="cri"}`, 0)
	r.admit(r.Pinned("a", 2, 3))
	r.awaitAvailable("cpu", 5, 8)
	r.awaitMetric("topokeeper_ready", 1)

	must(t, r.Runtime.Start())
	r.awaitMetric(`topokeeper_source_up{source="nri"}`, 1)
	r.awaitMetric(`topokeeper_source_up{source="cri"}`, 1)
}

func TestHealthFailsWhileTheLoopIsStuck(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	// Opening a FIFO hangs as a dead file system does.
	fifo, checkpoint := r.Path("fifo"), r.Path("kubelet/cpu_manager_state")
	must(t, syscall.Mkfifo(fifo, 0o600))
	must(t, os.Link(fifo, r.Path("link")))
	must(t, os.Rename(r.Path("link"), checkpoint))
	eventually(t, "/healthz fails", func() error {
		body, _ := process.Get(r.ctx, r.address, "/healthz")
		return differ(true, strings.Contains(body, "stuck"))
	})
	must(t, r.Runtime.Run(r.ctx, sim.Shared("starts-all-the-same")))

	must(t, os.Remove(checkpoint))
	writer, err := os.OpenFile(fifo, os.O_WRONLY, 0)
	must(t, err)
	must(t, writer.Close())
	r.awaitReady()
}

func TestFullDiskStopsNeitherAdmissionNorPublishing(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	must(t, os.Mkdir(r.Path("state"), 0o700))
	if err := syscall.Mount("tmpfs", r.Path("state"), "tmpfs", 0, "size=1m"); err != nil {
		kernel.Lacks(t, "a small file system, which only root can mount: "+err.Error())
	}
	t.Cleanup(func() { must(t, syscall.Unmount(r.Path("state"), syscall.MNT_DETACH)) })
	if err := os.WriteFile(r.Path("state/filler"), make([]byte, 2<<20), 0o600); err == nil {
		t.Fatal("the disk is not full")
	}
	r.write("policies/no.rego", denyLabelled)
	r.startAgent()
	r.awaitReady()
	r.awaitDenial("lost")
	must(t, r.Runtime.Run(r.ctx, r.admit(r.Pinned("a", 2, 3))))
	r.awaitAvailable("cpu", 5, 8)
	eventually(t, "the losses are counted", func() error { return differ(true, r.metric(`topokeeper_decision_log_lost_total{reason="store"}`) >= 2) })

	must(t, os.Remove(r.Path("state/filler")))
	eventually(t, "the log works again", func() error {
		r.awaitDenial("kept")
		out, _ := process.Command(binary, r.name, "decisions", "--state-dir="+r.Path("state")).Output()
		return differ(true, strings.Contains(string(out), "kept"))
	})
}
