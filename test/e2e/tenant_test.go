//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

// kubeconfigOf returns a kubeconfig file for a new service account, which has no rights of its own.
func kubeconfigOf(t *testing.T, namespace string) string {
	t.Helper()
	apply(t, fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: user, namespace: %s}}", namespace))
	config, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	must(t, err)
	config.AuthInfos["lab"].Token = strings.TrimSpace(kubectl(t, "--namespace", namespace, "create", "token", "user"))
	file := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(*config, file))
	return file
}

func TestATenantGetsAnswersWithOnlyItsRole(t *testing.T) {
	const namespace = "kube-public"
	startPod(t, newPod("secret-project", pinned("app", 3, "64Mi")))
	awaitAvailable(t, "cpu", 0, 4)
	tenant := "--kubeconfig=" + kubeconfigOf(t, namespace)
	capacity := []string{"capacity", tenant, "--request", "cpu=2,memory=64Mi", "-o", "json"}
	if _, err := run("", cli, capacity...); err == nil || !strings.Contains(err.Error(), "topokeeper-tenant") {
		t.Errorf("without the role, want an error that names it; got %v", err)
	}

	t.Cleanup(func() { must(t, install()) })
	must(t, install("--set", "tenants.groups={system:serviceaccounts:"+namespace+"}"))
	eventually(t, "capacity to answer", func() error {
		out, err := run("", cli, capacity...)
		if err != nil {
			return err
		}
		var answer struct{ Total int }
		if err := json.Unmarshal([]byte(out), &answer); err != nil || answer.Total != 2 {
			return fmt.Errorf("want a total of 2 (%w):\n%s", err, out)
		}
		return nil
	})

	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: train}, spec: {containers: [{name: app, resources: {limits: {cpu: %d, memory: 64Mi}}}]}}`
	for cpus, want := range map[int]string{4: "fits", 5: "does not fit"} {
		out, err := run(fmt.Sprintf(pod, cpus), cli, "explain", tenant, "-f", "-")
		t.Logf("$ topokeeper explain, for %d CPUs\n%s", cpus, out)
		if !strings.Contains(out, want) || (err == nil) != (want == "fits") || strings.Contains(out+fmt.Sprint(err), "secret-project") {
			t.Errorf("for %d CPUs, want %q and no pod of another namespace; the error is %v", cpus, want, err)
		}
	}
}
