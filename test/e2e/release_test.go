//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const conflictingJob = `apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: team}
spec:
  suspend: true
  template:
    metadata:
      annotations:
        kueue.x-k8s.io/podset-required-topology: example.com/rack
        kueue.x-k8s.io/podset-preferred-topology: example.com/block
    spec:
      restartPolicy: Never
      containers: [{name: app, image: ` + busybox + `}]
`

// One release's life: an upgrade, the uninstall, and a new install for the tests that follow.
func TestRelease(t *testing.T) {
	t.Cleanup(func() { must(t, install()) })
	pod := startPod(t, newPod("old-timer", pinned("app", 4, "64Mi")))
	awaitDecision(t, pod)
	awaitAvailable(t, "cpu", 3, 0)
	awaitAttribute(t, "nodeTopologyPodsFingerprint", fingerprint(t, pod))
	object, err := readNRT()
	must(t, err)
	agent, err := agentPod()
	must(t, err)

	// With Fail, a request that gets through has been answered by the webhook.
	const values = "webhook.enabled=true,webhook.failurePolicy=Fail,webhook.timeoutSeconds=30,ebpf.enabled=false"
	must(t, install("--set", values))

	t.Run("a rolling upgrade keeps the log and the object", func(t *testing.T) {
		if now, err := agentPod(); err != nil || now.UID == agent.UID {
			t.Fatalf("the agent was not replaced: %v", err)
		}
		awaitDecision(t, pod)
		now, err := readNRT()
		must(t, err)
		if now.ResourceVersion != object.ResourceVersion {
			t.Errorf("the object was written during the upgrade:\nbefore %+v\nafter  %+v", object, now)
		}
	})

	t.Run("the webhook refuses a bad Job", func(t *testing.T) {
		create := func(job string) error {
			_, err := run(job, "kubectl", "create", "--dry-run=server", "-f", "-")
			return err
		}
		eventually(t, "a refusal", func() error {
			if err := create(conflictingJob); err == nil || !strings.Contains(err.Error(), "tas-exclusive-mode") {
				return fmt.Errorf("kubectl create: %w", err)
			}
			return nil
		})
		preferred := func(line string) bool { return strings.Contains(line, "preferred") }
		must(t, create(strings.Join(slices.DeleteFunc(strings.Split(conflictingJob, "\n"), preferred), "\n")))
	})

	t.Run("another upgrade keeps the certificate and the CRD", func(t *testing.T) {
		certificate := kubectl(t, "--namespace", release, "get", "secret", release+"-webhook-tls", "-o", `jsonpath={.data.tls\.crt}`)
		next := helm(t, "upgrade", release, chartDir, "--set", values, "--dry-run=server")
		for _, want := range []string{"tls.crt: " + certificate + "\n", "kind: CustomResourceDefinition"} {
			if !strings.Contains(next, want) {
				t.Errorf("it would have no %s", want)
			}
		}
	})

	t.Run("another release leaves the CRD to its owner", func(t *testing.T) {
		if other := helm(t, "install", "other", chartDir, "--dry-run=server"); strings.Contains(other, "kind: CustomResourceDefinition") {
			t.Error("it would take the CRD")
		}
	})

	t.Run("uninstalling leaves only the CRD", func(t *testing.T) {
		uninstall(t)
		if _, err := readNRT(); !apierrors.IsNotFound(err) {
			t.Errorf("reading the object: got %v, want not found", err)
		}
		kubectl(t, "get", "crd", nrtResource.GroupResource().String())
		kinds := "clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings,validatingwebhookconfigurations,mutatingwebhookconfigurations,serviceaccounts,secrets,configmaps,jobs"
		if left := kubectl(t, "get", kinds, "--all-namespaces", "--selector", "app.kubernetes.io/name=topokeeper", "-o", "name"); left != "" {
			t.Errorf("left behind:\n%s", left)
		}
	})

	t.Run("the API server accepts the kustomize base", func(t *testing.T) {
		kubectl(t, "apply", "--dry-run=server", "--kustomize", repoRoot+"/deploy/kustomize")
	})
}
