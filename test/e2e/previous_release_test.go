//go:build e2e

package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

var previous = flag.String("previous", "", "a checkout of the previous release, after make image IMAGE=localhost/topokeeper:previous")

// The first release has no handover, so a denied container may start during either change. Nothing else may go wrong.
func TestUpgradeFromAndRollbackToThePreviousRelease(t *testing.T) {
	if *previous == "" {
		t.Skip("make e2e-upgrades builds that release, and runs this")
	}
	rule := filepath.Join(t.TempDir(), "unwelcome.rego")
	must(t, os.WriteFile(rule, []byte(unwelcomeRule), 0o644))
	mustRun(t, labScript, "load", *previous+"/dist/topokeeper.tar")
	t.Cleanup(func() { must(t, install()) })
	uninstall(t)
	onNode(t, "rm -r /var/lib/topokeeper")
	helm(t, "install", release, *previous+"/deploy/helm/topokeeper",
		"--set", "image.tag=previous,policyTimeout=1500ms", "--set-file", `policies.unwelcome\.rego=`+rule)
	must(t, awaitRollout())
	resident := startPod(t, newPod("resident", pinned("app", 3, "64Mi")))

	var judged []*corev1.Pod
	requireWorking := func(stage, tag string) {
		t.Helper()
		must(t, awaitRollout())
		denied := createPod(t, unwelcomePod(stage, pinned("app", 2, "64Mi")))
		awaitEvent(t, denied, "this pod is unwelcome")
		awaitAvailable(t, "cpu", 0, 2)
		deletePod(t, denied)
		awaitAvailable(t, "cpu", 0, 4)
		judged = append(judged, denied)
		for _, pod := range judged {
			awaitDecision(t, pod)
		}
		awaitPod(t, resident, corev1.PodRunning)
		// The release's agent removes the socket when it exits, whoever made it.
		eventually(t, "the query socket", func() error {
			_, err := tryOnNode("test -S /var/lib/topokeeper/query.sock")
			return err
		})
		agent, err := agentPod()
		must(t, err)
		if image, restarts := agent.Spec.Containers[0].Image, agent.Status.ContainerStatuses[0].RestartCount; image != "localhost/topokeeper:"+tag || restarts > 0 {
			t.Fatalf("%s: the agent runs %s, and has restarted %d times", stage, image, restarts)
		}
	}
	requireWorking("released", "previous")
	helm(t, "upgrade", release, chartDir, "--reuse-values", "--set", "image.tag=dev")
	requireWorking("upgraded", "dev")
	helm(t, "rollback", release)
	requireWorking("rolled-back", "previous")
}
