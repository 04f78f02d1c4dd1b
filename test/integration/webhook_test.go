//go:build integration

package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/test/apiserver"
	"github.com/topokeeper/topokeeper/test/process"
)

// warnedClient keeps the warnings of its last request, which kubectl would print.
type warnedClient struct {
	t        *testing.T
	client   *dynamic.DynamicClient
	warnings string
}

func newWarnedClient(t *testing.T, server *apiserver.Server) *warnedClient {
	c, config := &warnedClient{t: t}, rest.CopyConfig(server.Config)
	config.WarningHandler = c
	c.client = dynamic.NewForConfigOrDie(config)
	return c
}

func (c *warnedClient) HandleWarningHeader(_ int, _, text string) { c.warnings += text + "\n" }

func (c *warnedClient) resourceOf(object *unstructured.Unstructured) dynamic.ResourceInterface {
	c.warnings = ""
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return c.client.Resource(resource).Namespace(object.GetNamespace())
}

func (c *warnedClient) create(manifest string) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	must(c.t, yaml.Unmarshal([]byte(manifest), object))
	return c.resourceOf(object).Create(c.t.Context(), object, metav1.CreateOptions{})
}

func (c *warnedClient) mustCreate(manifest string) *unstructured.Unstructured {
	c.t.Helper()
	object, err := c.create(manifest)
	must(c.t, err)
	return object
}

func (c *warnedClient) patch(object *unstructured.Unstructured, patch string, subresource ...string) error {
	_, err := c.resourceOf(object).Patch(c.t.Context(), object.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	return err
}

func (c *warnedClient) warned(rule string) error {
	if n := strings.Count(c.warnings, "["+rule+"]"); n != 1 {
		return fmt.Errorf("want one warning of %s, got %q", rule, c.warnings)
	}
	return nil
}

func refusedBy(err error, rule string) error {
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "["+rule+"]") {
		return fmt.Errorf("want a refusal by %s, got: %w", rule, err)
	}
	return nil
}

func slicedJob(namespace string, sliceSize int) string {
	return fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {generateName: train-, namespace: %s, labels: {kueue.x-k8s.io/queue-name: gpu}}
spec:
  parallelism: 6
  template:
    metadata:
      annotations: {kueue.x-k8s.io/podset-slice-required-topology: rack, kueue.x-k8s.io/podset-slice-size: "%d"}
    spec: {restartPolicy: Never, containers: [{name: main, image: train}]}`, namespace, sliceSize)
}

const claimWithBothForms = `
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {generateName: gpu-, namespace: default}
spec:
  devices:
    requests:
    - name: gpu
      exactly: {deviceClassName: gpu}
      firstAvailable: [{name: big, deviceClassName: gpu, tolerations: [{key: ecc, effect: NoSchedule}]}]`

// anyCRD defines a kind that takes any fields, with more of its version's definition.
func anyCRD(group, version, kind, plural, scope, more string) string {
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[4]s.%[1]s, annotations: {api-approved.kubernetes.io: "unapproved, for a test"}}
spec:
  group: %[1]s
  scope: %[5]s
  names: {kind: %[3]s, plural: %[4]s}
  versions: [{name: %[2]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}, %[6]s}]`,
		group, version, kind, plural, scope, more)
}

var topologyCRD = anyCRD("kueue.x-k8s.io", "v1beta2", "Topology", "topologies", "Cluster", "")

// webhookProcess is the real webhook or guard, serving on loopback.
type webhookProcess struct {
	*exec.Cmd
	t            *testing.T
	dir, address string
	certPEM      []byte
	// log may be read once the process has ended.
	log    strings.Builder
	client *http.Client
}

func newWebhook(t *testing.T, flags ...string) *webhookProcess {
	return newAdmissionServer(t, "webhook", flags...)
}

func newAdmissionServer(t *testing.T, command string, flags ...string) *webhookProcess {
	w := &webhookProcess{t: t, dir: t.TempDir()}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(t, err)
	w.address, err = apiserver.FreeAddress()
	must(t, err)
	certFile, keyFile := filepath.Join(w.dir, "tls.crt"), filepath.Join(w.dir, "tls.key")
	must(t, errors.Join(os.WriteFile(certFile, certPEM, 0o600), os.WriteFile(keyFile, keyPEM, 0o600)))
	w.Cmd = process.Command(binary, "", append([]string{
		command, "--addr", w.address, "--listen=", "--policy-timeout=20s", "--tls-cert-file", certFile, "--tls-key-file", keyFile, "--state-dir", w.dir,
	}, flags...)...)
	w.certPEM, w.Stderr = certPEM, &w.log
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	w.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	return w
}

func (w *webhookProcess) start() {
	must(w.t, w.Start())
	w.t.Cleanup(func() {
		_ = w.Process.Kill() // It may have ended.
		_ = w.Wait()
		if w.t.Failed() {
			w.t.Log(w.log.String())
		}
	})
}

// ask posts the fields of a request, as the API server would.
func (w *webhookProcess) ask(path, request string) (status int, answer string, err error) {
	body := `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "u", ` + request + `}}`
	response, err := w.client.Post("https://"+w.address+path, "application/json", strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// register sends both paths the requests that match the rules.
func (w *webhookProcess) register(c *warnedClient, rules string) {
	for kind, path := range map[string]string{"Validating": "validate", "Mutating": "mutate"} {
		c.mustCreate(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: %sWebhookConfiguration
metadata: {name: topokeeper}
webhooks:
- name: topokeeper.example.com
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  clientConfig: {url: "https://%s/%s", caBundle: %s}
  rules: [%s]`, kind, w.address, path, base64.StdEncoding.EncodeToString(w.certPEM), rules))
	}
}

func TestWebhook(t *testing.T) {
	const gates = "--feature-gates=DRAPrioritizedList=false"
	server, err := apiserver.Start(t.Context(), gates)
	must(t, err)
	defer server.Close()
	c := newWarnedClient(t, server)
	admittedEarlier := c.mustCreate(slicedJob("default", 8))

	webhook := newWebhook(t, gates, "--kueue-version=0.19", "--kubeconfig", server.Kubeconfig)
	webhook.start()
	webhook.register(c, `{apiGroups: [batch, resource.k8s.io], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE]}`)

	eventually(t, "a bad Job is refused", func() error {
		_, err := c.create(slicedJob("default", 8))
		return refusedBy(err, "tas-slice-exceeds-count")
	})
	c.mustCreate(slicedJob("default", 4))
	must(t, c.warned("tas-slice-remainder"))
	c.mustCreate(slicedJob("kube-system", 8))
	must(t, c.patch(admittedEarlier, `{"metadata": {"labels": {"still": "editable"}}}`))
	must(t, refusedBy(c.patch(c.mustCreate(slicedJob("default", 3)), `{"spec": {"parallelism": 2}}`), "tas-slice-exceeds-count"))

	eventually(t, "dropped tolerations are warned of", func() error {
		if stored := c.mustCreate(claimWithBothForms); strings.Contains(fmt.Sprint(stored.Object["spec"]), "tolerations") {
			t.Fatalf("the server kept the tolerations: %v", stored.Object)
		}
		return c.warned("dra-tolerations-dropped")
	})

	c.mustCreate(topologyCRD)
	eventually(t, "Topologies are served", func() error {
		_, err := c.create(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: t}, spec: {levels: [{nodeLabel: block}]}}`)
		return err
	})
	eventually(t, "a Kueue that came later is noticed", func() error {
		c.mustCreate(slicedJob("default", 3))
		return c.warned("tas-unknown-level")
	})

	decisions, err := process.Command(binary, "", "decisions", "--state-dir", webhook.dir, "--action", "deny").CombinedOutput()
	if err != nil || !strings.Contains(string(decisions), "tas-slice-exceeds-count") {
		t.Errorf("the denial is not in the decision log: %v\n%s", err, decisions)
	}

	must(t, webhook.Process.Signal(syscall.SIGTERM))
	must(t, webhook.Wait())
	if strings.Contains(webhook.log.String(), "level=ERROR") || strings.Contains(webhook.log.String(), "level=WARN") {
		t.Error("the webhook complained")
	}
	c.mustCreate(slicedJob("default", 8))
}

func TestWebhookDropsARuleThatTheConfigStillNames(t *testing.T) {
	dir := t.TempDir()
	config, rule := filepath.Join(t.TempDir(), "config.yaml"), filepath.Join(dir, "cap.rego")
	must(t, errors.Join(os.WriteFile(config, []byte("rules: {cap: {action: deny}}"), 0o600), os.WriteFile(rule, []byte(capRule), 0o600)))
	webhook := newWebhook(t, "--config", config, "--policy-dir", dir)
	webhook.start()
	answers := func(want string) func() error {
		return func() error {
			_, answer, err := webhook.ask("/validate", `"operation": "CREATE", "object": {"apiVersion": "batch/v1", "kind": "Job", "spec": {"parallelism": 5, "template": {}}}`)
			if err == nil && !strings.Contains(answer, want) {
				err = fmt.Errorf("got %s, want %s", answer, want)
			}
			return err
		}
	}
	eventually(t, "the rule denies", answers("[cap] more than 4 pods"))
	must(t, os.Remove(rule))
	eventually(t, "the rule is gone", answers(`"allowed":true`))

	eventually(t, "policy status has the warning", func() error {
		out, err := process.Command(binary, "", "policy", "status", "--state-dir", webhook.dir).CombinedOutput()
		if err != nil || !regexp.MustCompile(`(?s) ok .*warning: .*config.yaml.*cap`).Match(out) {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	})
	must(t, errors.Join(webhook.Process.Signal(syscall.SIGTERM), webhook.Wait()))
	if !regexp.MustCompile(`level=WARN .*config.yaml.*cap`).MatchString(webhook.log.String()) {
		t.Error("the log has no warning that names the config and the rule")
	}
}
