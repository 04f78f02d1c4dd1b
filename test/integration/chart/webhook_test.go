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
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func registrations(t *testing.T, rendered objects) (admissionv1.ValidatingWebhookConfiguration, admissionv1.MutatingWebhookConfiguration) {
	t.Helper()
	return get[admissionv1.ValidatingWebhookConfiguration](t, rendered, "ValidatingWebhookConfiguration/topokeeper-webhook"),
		get[admissionv1.MutatingWebhookConfiguration](t, rendered, "MutatingWebhookConfiguration/topokeeper-webhook")
}

func TestBothRegistrationsTrustTheChartsCertificate(t *testing.T) {
	rendered := render(t, everything)
	secret := get[corev1.Secret](t, rendered, "Secret/topokeeper-webhook-tls")
	pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	if err != nil {
		t.Fatal(err)
	}
	validating, mutating := registrations(t, rendered)
	for path, client := range map[string]admissionv1.WebhookClientConfig{"/validate": validating.Webhooks[0].ClientConfig, "/mutate": mutating.Webhooks[0].ClientConfig} {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(client.CABundle)
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: client.Service.Name + "." + client.Service.Namespace + ".svc"}); err != nil {
			t.Errorf("%s: %v", path, err)
		}
		if *client.Service.Path != path {
			t.Errorf("got the path %s, want %s", *client.Service.Path, path)
		}
	}
}

func TestCertManagerIsWiredUp(t *testing.T) {
	rendered := render(t, "webhook: {enabled: true, certManager: {enabled: true}}")
	want := decode(t, []byte(`{secretName: topokeeper-webhook-cert, dnsNames: [topokeeper-webhook.numa.svc], issuerRef: {kind: Issuer, name: topokeeper-webhook}}`))
	if diff := cmp.Diff(want, get[map[string]any](t, rendered, "Certificate/topokeeper-webhook")["spec"]); diff != "" {
		t.Errorf("Certificate (-want +got):\n%s", diff)
	}
	volumes := get[appsv1.Deployment](t, rendered, "Deployment/topokeeper-webhook").Spec.Template.Spec.Volumes
	if got := volumes[len(volumes)-1].Secret.SecretName; got != "topokeeper-webhook-cert" {
		t.Errorf("the webhook mounts the Secret %s", got)
	}
	validating, mutating := registrations(t, rendered)
	for _, annotations := range []map[string]string{validating.Annotations, mutating.Annotations} {
		if got := annotations["cert-manager.io/inject-ca-from"]; got != "numa/topokeeper-webhook" {
			t.Errorf("the CA comes from %q", got)
		}
	}
}

func TestTheWebhookCannotLockTheClusterOut(t *testing.T) {
	rendered := render(t, everything)
	validating, _ := registrations(t, rendered)
	hook := validating.Webhooks[0]
	skipped := []metav1.LabelSelectorRequirement{{Key: corev1.LabelMetadataName, Operator: "NotIn", Values: []string{"kube-system", "numa"}}}
	if diff := cmp.Diff(skipped, hook.NamespaceSelector.MatchExpressions); diff != "" || *hook.FailurePolicy != admissionv1.Ignore {
		t.Errorf("failurePolicy is %s; namespaces (-want +got):\n%s", *hook.FailurePolicy, diff)
	}
	deployment := get[appsv1.Deployment](t, rendered, "Deployment/topokeeper-webhook").Spec
	budget := get[policyv1.PodDisruptionBudget](t, rendered, "PodDisruptionBudget/topokeeper-webhook").Spec
	if *deployment.Replicas != 2 || budget.MaxUnavailable.IntValue() != 1 || !cmp.Equal(deployment.Selector, budget.Selector) {
		t.Errorf("%d replicas selected by %v have the budget %v", *deployment.Replicas, deployment.Selector, budget)
	}
}

func TestScaleIsJudgedOnlyWithTheRightToReadItsParent(t *testing.T) {
	for values, want := range map[string]bool{"webhook: {enabled: true}": false, "webhook: {enabled: true, judgeScale: true}": true} {
		rendered := render(t, values)
		validating, _ := registrations(t, rendered)
		judged := slices.ContainsFunc(validating.Webhooks[0].Rules, func(rule admissionv1.RuleWithOperations) bool {
			return slices.Contains(rule.Resources, "deployments/scale")
		})
		if granted := verbs(t, rendered, "webhook", "deployments"); judged != want || slices.Equal(granted, []string{"get"}) != want {
			t.Errorf("with %s, scale is judged: %v; the webhook may %v deployments", values, judged, granted)
		}
	}
}

func TestWebhookValues(t *testing.T) {
	rendered := render(t, `webhook: {enabled: true, kueueVersion: "0.19", featureGates: {B: false, A: true}, extraRules: [{apiGroups: [example.com], resources: [runs], operations: [CREATE]}]}`)
	args := get[appsv1.Deployment](t, rendered, "Deployment/topokeeper-webhook").Spec.Template.Spec.Containers[0].Args
	if !slices.Contains(args, "--feature-gates=A=true,B=false") || !slices.Contains(args, "--kueue-version=0.19") {
		t.Errorf("no feature gates or Kueue version in %q", args)
	}
	validating, _ := registrations(t, rendered)
	rules := validating.Webhooks[0].Rules
	want := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{"example.com"}, APIVersions: []string{"*"}, Resources: []string{"runs"}},
	}
	if diff := cmp.Diff(want, rules[len(rules)-1]); diff != "" {
		t.Errorf("the last rule (-want +got):\n%s", diff)
	}
}
