//go:build integration

package chart

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

func guardPod(t *testing.T, rendered objects) corev1.PodSpec {
	t.Helper()
	return get[appsv1.Deployment](t, rendered, "Deployment/topokeeper-guard").Spec.Template.Spec
}

func TestGuardRegistration(t *testing.T) {
	rendered := render(t, everything)
	hook := get[admissionv1.ValidatingWebhookConfiguration](t, rendered, "ValidatingWebhookConfiguration/topokeeper-guard").Webhooks[0]
	secret := get[corev1.Secret](t, rendered, "Secret/topokeeper-guard-tls")
	pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(hook.ClientConfig.CABundle)
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "topokeeper-guard.numa.svc"}); err != nil {
		t.Error(err)
	}

	var want admissionv1.ValidatingWebhook
	err = yaml.UnmarshalStrict([]byte(`
name: bind.topokeeper.local
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
failurePolicy: Ignore
timeoutSeconds: 3
clientConfig: {service: {name: topokeeper-guard, namespace: numa, path: /bind}}
namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, numa]}]}
rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings]}]`), &want)
	if err != nil {
		t.Fatal(err)
	}
	hook.ClientConfig.CABundle = nil
	if diff := cmp.Diff(want, hook); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestGuardMayChangeOnlyWhatItsValuesNeed(t *testing.T) {
	for values, want := range map[string][]string{
		"guard: {enabled: true, mode: dryrun, startupTaint: new}": nil,
		"guard: {enabled: true}":                                  {"patch pods/status", "create events", "patch events"},
		"guard: {enabled: true, startupTaint: new}":               {"patch pods/status", "create events", "patch events", "patch nodes"},
	} {
		var got []string
		for _, rule := range get[rbacv1.ClusterRole](t, render(t, values), "ClusterRole/topokeeper-guard").Rules {
			for _, verb := range rule.Verbs {
				if !slices.Contains([]string{"get", "list", "watch"}, verb) {
					got = append(got, verb+" "+rule.Resources[0])
				}
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", values, diff)
		}
	}
}

func TestGuardValues(t *testing.T) {
	rendered := render(t, `
guard: {enabled: true, mode: dryrun, startupTaint: example.com/new, skipFitNamespaceSelector: "team in (a, b)"}
agent: {tolerations: [{key: gpu, operator: Exists}]}`)
	pod := guardPod(t, rendered)
	for _, want := range []string{
		"guard", "--mode=dryrun", "--lease=topokeeper-guard", "--advertise-address=$(POD_IP)",
		"--startup-taint=example.com/new", "--skip-fit-namespace-selector=team in (a, b)",
	} {
		if !slices.Contains(pod.Containers[0].Args, want) {
			t.Errorf("no %s in %q", want, pod.Containers[0].Args)
		}
	}
	// If either could not start on a tainted node, a cluster of new nodes would stay tainted.
	startup := corev1.Toleration{Key: "example.com/new", Operator: corev1.TolerationOpExists}
	for name, tolerations := range map[string][]corev1.Toleration{"guard": pod.Tolerations, "agent": agentPod(t, rendered).Spec.Tolerations} {
		if !slices.Contains(tolerations, startup) {
			t.Errorf("the %s tolerates only %v", name, tolerations)
		}
	}
	if diff := cmp.Diff(agentPod(t, render(t, "{}")), agentPod(t, render(t, "guard: {enabled: true, startupTaint: new}"))); diff != "" {
		t.Errorf("turning the guard on would restart the agents:\n%s", diff)
	}
}
