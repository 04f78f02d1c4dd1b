//go:build integration

package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/test/process"
)

// startUpdated returns a node whose object the agent has updated since it created it.
func startUpdated(t *testing.T) *rig {
	r := startRig(t)
	r.admit(r.Pinned("a", 2))
	r.awaitCounted("a")
	r.awaitAvailable("cpu", 6, 8)
	return r
}

// update replaces the zones as other exporters do.
func (r *rig) update(manager string) {
	r.t.Helper()
	_, err := r.api.NRTs().Patch(r.ctx, r.name, types.MergePatchType, []byte(`{"zones":[{"name":"node-0","type":"Node"}]}`), metav1.PatchOptions{FieldManager: manager})
	must(r.t, err)
}

func TestARivalThatUpdatesIsNamed(t *testing.T) {
	t.Parallel()
	r := startUpdated(t)
	for range 3 {
		r.update("nfd-topology-updater")
		r.awaitAvailable("cpu", 6, 8)
	}
	r.update("nfd-topology-updater")
	r.awaitUnready(`"nfd-topology-updater"`)
}

func TestTheWriterAfterAnAgentIsNamed(t *testing.T) {
	t.Parallel()
	r := startUpdated(t)
	r.stopAgent()
	for _, writer := range []string{kube.FieldManager, "nfd-topology-updater"} {
		r.await("the last writer", func(object *v1alpha2.NodeResourceTopology) error {
			return differ(writer, kube.LastWriter(object.ManagedFields))
		})
		r.update("nfd-topology-updater")
	}
}

func TestCleanupNamesTheWriterAfterAKilledAgent(t *testing.T) {
	t.Parallel()
	r := startUpdated(t)
	r.killAgent()
	for _, want := range []string{"would delete", "nfd-topology-updater has taken it over"} {
		out, err := process.Command(binary, "", "cleanup", "--dry-run", "--node", r.name, "--kubeconfig", r.Path("kubeconfig")).CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("cleanup gave %v, want %q in:\n%s", err, want, out)
		}
		r.update("nfd-topology-updater")
	}
}

func TestAnAPIServerThatNeverAnswersMakesTheAgentUnready(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.gate.SetStalled(true)
	must(t, api.NRTs().Delete(r.ctx, r.name, metav1.DeleteOptions{}))
	r.admit(r.Pinned("a", 2, 3))
	r.awaitUnready("did not answer")

	r.gate.SetStalled(false)
	ended := time.Now()
	r.awaitAvailable("cpu", 5, 8)
	r.awaitCounted("a")
	r.awaitReady()
	t.Log("it recovered in", time.Since(ended))
}
