//go:build integration

package integration

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
	"github.com/topokeeper/topokeeper/test/sim"
)

const hookFormat = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %s}
webhooks:
- name: topokeeper.example.com
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  clientConfig: %s
  rules: [{apiGroups: ["", batch], apiVersions: ["*"], resources: [%s], operations: [CREATE]}]`

// startServer runs the guard or the webhook in the rig's namespace, and returns a clientConfig for one of its paths.
func (r *rig) startServer(path string, args ...string) (clientConfig string, kill func()) {
	r.t.Helper()
	dir := r.t.TempDir()
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(r.t, err)
	address, err := apiserver.FreeAddress()
	must(r.t, err)
	certFile, keyFile := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	must(r.t, errors.Join(os.WriteFile(certFile, certPEM, 0o600), os.WriteFile(keyFile, keyPEM, 0o600)))
	server := process.Command(binary, "", append(args, "--addr", address, "--listen=", "--state-dir=",
		"--tls-cert-file", certFile, "--tls-key-file", keyFile, "--kubeconfig", r.api.Kubeconfig)...)
	server.Env = append(server.Env, "KUBERNETES_NAMESPACE="+r.name)
	must(r.t, server.Start())
	kill = sync.OnceFunc(func() { _, _ = server.Process.Kill(), server.Wait() })
	r.t.Cleanup(kill)
	return fmt.Sprintf(`{url: "https://%s%s", caBundle: %s}`, address, path, base64.StdEncoding.EncodeToString(certPEM)), kill
}

func TestDoctorChecksTheGuardAndTheWebhook(t *testing.T) {
	t.Parallel()
	server, err := apiserver.Start(t.Context())
	must(t, err)
	t.Cleanup(server.Close)
	must(t, server.InstallCRD(t.Context()))
	r, c := newRig(t, server), newWarnedClient(t, server)
	r.startAgent()
	r.awaitReady()
	doctor := []string{"doctor", r.stateFlag()}

	// The rejected pod is gone by the time that anyone asks.
	late := r.bind(r.Pinned("late", 1, 2, 3, 4, 5, 6, 7, 8, 9))
	pod, err := server.Core.Pods(r.name).Get(r.ctx, late.Name, metav1.GetOptions{})
	must(t, err)
	pod.Status.Phase, pod.Status.StartTime = corev1.PodFailed, new(metav1.Now())
	pod.Status.Reason, pod.Status.Message = "TopologyAffinityError", "Pod was rejected: Resources cannot be allocated with Topology locality"
	_, err = server.Core.Pods(r.name).UpdateStatus(r.ctx, pod, metav1.UpdateOptions{})
	must(t, err)
	r.awaitEvent(late.Name, "NUMARejection", "")
	must(t, server.DeletePod(r.ctx, r.name, late.Name))
	r.awaitAnswer(0, doctor, "in the last hour the kubelet rejected "+r.name+"/late", "guard.enabled")

	guard, kill := r.startServer("/bind", "guard", "--mode=dryrun", "--lease=trial")
	registration := c.mustCreate(fmt.Sprintf(hookFormat, "guard", guard, "pods/binding"))
	r.awaitAnswer(0, doctor, "warning guard cluster it runs in dryrun mode", "ok room "+r.name)
	kill()
	_, kill = r.startServer("/bind", "guard")
	r.awaitAnswer(0, doctor, "ok guard cluster it is registered and enforces")

	kill()
	for _, lease := range []string{"trial", "topokeeper-guard"} {
		held := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": map[string]any{"namespace": r.name, "name": lease}}}
		must(t, c.patch(held, `{"spec": {"leaseDurationSeconds": 1}}`)) // This spares the test 15 s.
	}
	r.awaitAnswer(1, doctor, "problem guard cluster no replica renews its Lease")

	must(t, c.resourceOf(registration).Delete(r.ctx, "guard", metav1.DeleteOptions{}))
	registration = c.mustCreate(fmt.Sprintf(hookFormat, "guard", "{service: {namespace: default, name: guard, path: /bind}}", "pods/binding"))
	endpoints := c.mustCreate(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [192.0.2.1], conditions: {ready: false}}],
  metadata: {namespace: default, name: guard, labels: {kubernetes.io/service-name: guard}}}`)
	r.awaitAnswer(1, doctor, "the Service default/guard has no ready endpoint")
	must(t, c.patch(endpoints, `{"endpoints": [{"addresses": ["192.0.2.1"], "conditions": {"ready": true}}]}`))
	r.awaitAnswer(1, doctor, "no replica renews its Lease")
	must(t, c.resourceOf(registration).Delete(r.ctx, "guard", metav1.DeleteOptions{}))

	c.mustCreate(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: guard, image: topokeeper}]},
  metadata: {namespace: default, name: guard, labels: {app.kubernetes.io/name: topokeeper, app.kubernetes.io/component: guard}}}`)
	r.awaitAnswer(1, doctor, "problem guard cluster its pods exist, but no ValidatingWebhookConfiguration")
	must(t, server.DeletePod(r.ctx, "default", "guard"))

	webhook, kill := r.startServer("/validate", "webhook", "--policy-timeout=5s")
	c.mustCreate(fmt.Sprintf(hookFormat, "webhook", webhook, "jobs"))
	r.awaitAnswer(0, doctor, "ok webhook cluster it judged a dry run in namespace default")
	kill()
	r.awaitAnswer(1, doctor, "problem webhook cluster a dry run passed without its warning")
}

func TestDoctorNamesPodsThatARestartWouldReject(t *testing.T) {
	t.Parallel()
	r := newRig(t, api)
	r.change(func(s *sim.State) { s.Policy = "best-effort" })
	r.admit(r.Pinned("spread", 7, 8))
	r.startAgent()
	r.awaitAnswer(0, []string{"doctor", r.stateFlag()}, "ok restart "+r.name)
	r.stopAgent()
	r.change(func(s *sim.State) { s.Policy = "single-numa-node" })
	r.startAgent()
	r.awaitAnswer(0, []string{"doctor", r.stateFlag()}, "a restarted kubelet would reject "+r.name+"/spread: what it holds spans more zones")
}

func TestDoctorFollowsTheFingerprintRule(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	setup := sim.Shared("setup")
	setup.Containers = append(setup.Containers, sim.Container{Name: "flash", Init: true, GPUs: []string{sim.GPUName(0, 0)}})
	r.admit(setup)
	r.admit(sim.Shared("plain"))
	for _, rule := range []string{"released", "master", "all"} {
		r.write("config.yaml", "fingerprintRule: "+rule)
		r.awaitAnswer(0, []string{"doctor", r.stateFlag()}, "the agent counts the pods that the scheduler counts, by fingerprintRule "+rule)
	}
}

func TestDoctorShowsSlipsInTheRules(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.write("policies/team.rego", "package topokeeper.rules.team\n\ndeny contains \"no team\" if not input.pod.labels.team\n")
	r.awaitAnswer(0, []string{"doctor", r.stateFlag()}, "warning policy "+r.name, "team.rego:1: rule team has no custom.at", "fix: put `# METADATA`")
}
