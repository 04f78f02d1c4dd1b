//go:build integration

package chart

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestOptionalParts(t *testing.T) {
	defaults := render(t, "{}")
	webhook := []string{
		"+ClusterRole/topokeeper-webhook", "+ClusterRoleBinding/topokeeper-webhook", "+Deployment/topokeeper-webhook",
		"+MutatingWebhookConfiguration/topokeeper-webhook", "+PodDisruptionBudget/topokeeper-webhook", "+Service/topokeeper-webhook",
		"+ServiceAccount/topokeeper-webhook", "+ValidatingWebhookConfiguration/topokeeper-webhook",
	}
	for values, want := range map[string][]string{
		"crd: {install: false}":           {"-CustomResourceDefinition/noderesourcetopologies.topology.node.k8s.io"},
		"existingConfig: {name: mine}":    {"-ConfigMap/topokeeper-config"},
		"existingPolicies: {name: mine}":  {"-ConfigMap/topokeeper-policies"},
		"opaConfig: {labels: {a: b}}":     {"+Secret/topokeeper-opa"},
		"podMonitor: {enabled: true}":     {"+PodMonitor/topokeeper"},
		"prometheusRule: {enabled: true}": {"+PrometheusRule/topokeeper"},
		"dashboard: {enabled: true}":      {"+ConfigMap/topokeeper-dashboard"},
		"agent: {ownNodeOnly: false}":     {"-ValidatingAdmissionPolicy/topokeeper-own-node", "-ValidatingAdmissionPolicyBinding/topokeeper-own-node"},
		"guard: {enabled: true}": {
			"+ClusterRole/topokeeper-guard", "+ClusterRoleBinding/topokeeper-guard", "+Deployment/topokeeper-guard", "+PodDisruptionBudget/topokeeper-guard",
			"+Role/topokeeper-guard", "+RoleBinding/topokeeper-guard", "+Secret/topokeeper-guard-tls", "+Service/topokeeper-guard",
			"+ServiceAccount/topokeeper-guard", "+ValidatingWebhookConfiguration/topokeeper-guard",
		},
		"tenants: {groups: [ml]}": {"+ClusterRoleBinding/topokeeper-tenant"},
		"platform: gke":           {"+ResourceQuota/topokeeper-critical-pods"},
		"platform: openshift":     {"+SecurityContextConstraints/topokeeper-agent"},
		"cleanup: {enabled: false}": {
			"-ClusterRole/topokeeper-cleanup", "-ClusterRoleBinding/topokeeper-cleanup", "-Job/topokeeper-cleanup", "-ServiceAccount/topokeeper-cleanup",
		},
		"webhook: {enabled: true}": append([]string{"+Secret/topokeeper-webhook-tls"}, webhook...),
		"webhook: {enabled: true, certManager: {enabled: true}}": append(
			[]string{"+Certificate/topokeeper-webhook", "+Issuer/topokeeper-webhook"}, webhook...),
		"webhook: {enabled: true, certManager: {enabled: true, issuerRef: {kind: ClusterIssuer, name: ca}}}": append(
			[]string{"+Certificate/topokeeper-webhook"}, webhook...),
	} {
		t.Run(values, func(t *testing.T) {
			rendered := render(t, values)
			var got []string
			for key := range rendered {
				if defaults[key] == nil {
					got = append(got, "+"+key)
				}
			}
			for key := range defaults {
				if rendered[key] == nil {
					got = append(got, "-"+key)
				}
			}
			if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
				t.Errorf("against the defaults (-want +got):\n%s", diff)
			}
		})
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"ebpf: {enable: false}":                           "enable",
		"ebpf: {enabled: 'false'}":                        "boolean",
		"platform: k8s":                                   "rke2",
		"guard: {mode: warn}":                             "dryrun",
		"guard: {startupTaint: 'new=true:NoSchedule'}":    "pattern",
		"{guard: {enabled: true}, publish: false}":        "guard.enabled needs publish=true",
		"zoneNames: id":                                   "kernel",
		"kubelet: {configFile: /kubelet.yaml}":            "pattern",
		"image: {tag: 1.10}":                              "string",
		"cri: {socket: unix:///run/crio/crio.sock}":       "pattern",
		"nri: {socket: /nri.sock}":                        "pattern",
		"policyTimeout: '250'":                            "pattern",
		"agent: {maxUnavailable: 0}":                      "maxUnavailable",
		"policies: {team/a.rego: package a}":              "team/a.rego",
		"{config: {a: b}, existingConfig: {name: c}}":     "config and existingConfig.name are both set",
		"{policies: {a: b}, existingPolicies: {name: c}}": "policies and existingPolicies.name are both set",
	} {
		t.Run(values, func(t *testing.T) {
			if out, err := template(t, "topokeeper", values); err == nil || !strings.Contains(string(out), want) {
				t.Errorf("got %v, want a refusal with %q:\n%.500s", err, want, out)
			}
		})
	}
}

func TestPoliciesAndConfigArriveUnchanged(t *testing.T) {
	policies := map[string]string{
		"a.rego":    "  # indented\r\npackage a\r\n\r\n\tx := `{{ .Values }} <&> é`\n---\n\n",
		"data.json": `{"no": "newline"}`,
	}
	config := map[string]any{"excludeList": map[string]any{"*": []any{"memory"}}, "rules": map[string]any{"a": map[string]any{"action": "off"}}}
	values, err := json.Marshal(map[string]any{"policies": policies, "config": config})
	if err != nil {
		t.Fatal(err)
	}
	rendered := render(t, string(values))
	if diff := cmp.Diff(policies, get[corev1.ConfigMap](t, rendered, "ConfigMap/topokeeper-policies").Data); diff != "" {
		t.Errorf("policies (-want +got):\n%s", diff)
	}
	var got map[string]any
	if err := yaml.Unmarshal([]byte(get[corev1.ConfigMap](t, rendered, "ConfigMap/topokeeper-config").Data["config.yaml"]), &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(config, got); diff != "" {
		t.Errorf("config (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(agentPod(t, render(t, "{}")), agentPod(t, rendered)); diff != "" {
		t.Errorf("they reload live, yet would restart the agent:\n%s", diff)
	}
}

func TestANewOPAConfigRestartsTheAgent(t *testing.T) {
	before, after := agentPod(t, render(t, "opaConfig: {labels: {a: b}}")), agentPod(t, render(t, "opaConfig: {labels: {a: c}}"))
	if maps.Equal(before.Annotations, after.Annotations) {
		t.Errorf("the annotations stay %v", after.Annotations)
	}
}

func TestExistingObjectsAreMounted(t *testing.T) {
	pod := agentPod(t, render(t, `
existingConfig: {name: nfd-conf, key: nfd-topology-updater.conf}
existingPolicies: {name: rules}
existingOPAConfig: {name: sinks, key: sinks.yaml}`)).Spec
	got := []string{pod.Volumes[0].ConfigMap.Name, pod.Volumes[1].ConfigMap.Name, pod.Volumes[2].Secret.SecretName}
	for _, arg := range pod.Containers[0].Args {
		if strings.Contains(arg, "config=") {
			got = append(got, arg)
		}
	}
	want := []string{"nfd-conf", "rules", "sinks", "--config=/etc/topokeeper/config/nfd-topology-updater.conf", "--opa-config=/etc/topokeeper/opa/sinks.yaml"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAlertsAndDashboardArriveUnchanged(t *testing.T) {
	rendered := render(t, everything)
	for file, got := range map[string]any{
		"alerts.yaml":    get[map[string]any](t, rendered, "PrometheusRule/topokeeper")["spec"],
		"dashboard.json": decode(t, []byte(get[corev1.ConfigMap](t, rendered, "ConfigMap/topokeeper-dashboard").Data["topokeeper.json"])),
	} {
		want, err := os.ReadFile(chartDir + "/files/" + file)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(decode(t, want), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", file, diff)
		}
	}
}

func decode(t *testing.T, text []byte) (value any) {
	t.Helper()
	if err := yaml.Unmarshal(text, &value); err != nil {
		t.Fatal(err)
	}
	return value
}
