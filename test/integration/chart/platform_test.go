//go:build integration

package chart

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

// verbs returns what a component may do to a resource in the whole cluster.
func verbs(t *testing.T, rendered objects, component, resource string) (granted []string) {
	t.Helper()
	for _, rule := range get[rbacv1.ClusterRole](t, rendered, "ClusterRole/topokeeper-"+component).Rules {
		if slices.Contains(rule.Resources, resource) {
			granted = append(granted, rule.Verbs...)
		}
	}
	return granted
}

func TestOnlyOpenShiftLetsTheAgentDelete(t *testing.T) {
	for _, platform := range []string{"containerd", "eks", "bottlerocket", "gke", "aks", "talos", "openshift"} {
		rendered := render(t, "platform: "+platform)
		if got := verbs(t, rendered, "agent", "noderesourcetopologies"); slices.Contains(got, "delete") != (platform == "openshift") {
			t.Errorf("on %s the agent may %v", platform, got)
		}
		if got := verbs(t, rendered, "agent", "nodes/proxy"); got != nil {
			t.Errorf("on %s the agent may %v nodes/proxy", platform, got)
		}
	}
}

func TestKubeletProxyAndZoneNames(t *testing.T) {
	rendered := render(t, "{kubelet: {viaProxy: true}, zoneNames: kernel}")
	args := agentPod(t, rendered).Spec.Containers[0].Args
	if !slices.Contains(args, "--kubelet-config-via-proxy") || !slices.Contains(args, "--zone-names=kernel") {
		t.Errorf("the agent's arguments are %q", args)
	}
	if diff := cmp.Diff([]string{"get"}, verbs(t, rendered, "agent", "nodes/proxy")); diff != "" {
		t.Errorf("nodes/proxy (-want +got):\n%s", diff)
	}
}

func TestGKEQuotaCoversTheAgent(t *testing.T) {
	rendered := render(t, "platform: gke")
	scope := get[corev1.ResourceQuota](t, rendered, "ResourceQuota/topokeeper-critical-pods").Spec.ScopeSelector.MatchExpressions[0]
	class := agentPod(t, rendered).Spec.PriorityClassName
	if scope.ScopeName != corev1.ResourceQuotaScopePriorityClass || !slices.Contains(scope.Values, class) {
		t.Errorf("the agent has the class %s, and the quota is for %v", class, scope)
	}
}

func TestOpenShiftConstraintsAllowTheAgent(t *testing.T) {
	rendered := render(t, "platform: openshift")
	pod := agentPod(t, rendered).Spec
	got := get[map[string]any](t, rendered, "SecurityContextConstraints/topokeeper-agent")
	var capabilities []any
	for _, capability := range pod.Containers[0].SecurityContext.Capabilities.Add {
		capabilities = append(capabilities, string(capability))
	}
	for field, want := range map[string]any{
		"users":                    []any{"system:serviceaccount:numa:" + pod.ServiceAccountName},
		"allowedCapabilities":      capabilities,
		"allowHostDirVolumePlugin": true,
		"allowPrivilegedContainer": false,
	} {
		if diff := cmp.Diff(want, got[field]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", field, diff)
		}
	}
}
