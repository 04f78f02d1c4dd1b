package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Each right is a resource as kubectl auth can-i spells it, and its verbs.
var (
	agentRights = []string{
		"nodes list watch", "pods list watch", "nodes/configz get", "events create patch",
		"resourceslices.resource.k8s.io list watch", "resourceclaims.resource.k8s.io get",
	}
	publisherRights = []string{"noderesourcetopologies.topology.node.k8s.io get list watch create update"}
	installerRights = []string{
		"customresourcedefinitions.apiextensions.k8s.io create", "clusterroles.rbac.authorization.k8s.io create",
		"clusterrolebindings.rbac.authorization.k8s.io create", "daemonsets.apps create",
	}
)

// checkRights asks about an agent's service account, or with none, about the caller.
func (c *cluster) checkRights(ctx context.Context, r *report, agent *corev1.Pod, rights []string) {
	kind, who, spec := "SelfSubjectAccessReview", "you", map[string]any{}
	if agent != nil {
		account := cmp.Or(agent.Spec.ServiceAccountName, "default")
		kind, who = "SubjectAccessReview", "service account "+agent.Namespace+"/"+account
		spec["user"] = "system:serviceaccount:" + agent.Namespace + ":" + account
		spec["groups"] = []string{"system:serviceaccounts", "system:serviceaccounts:" + agent.Namespace, "system:authenticated"}
	}
	var denied []string
	for _, right := range rights {
		words := strings.Fields(right)
		resource, subresource, _ := strings.Cut(words[0], "/")
		resource, group, _ := strings.Cut(resource, ".")
		var verbs []string
		for _, verb := range words[1:] {
			spec["resourceAttributes"] = map[string]string{"group": group, "resource": resource, "subresource": subresource, "verb": verb}
			body, _ := json.Marshal(map[string]any{"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec}) // It holds only strings.
			var review struct{ Status struct{ Allowed bool } }
			request := c.api.RESTClient().Post().AbsPath("/apis/authorization.k8s.io/v1", strings.ToLower(kind)+"s").SetHeader("Content-Type", "application/json").Body(body)
			if err := call(ctx, request, &review); err != nil {
				r.skipped("rbac", err.Error())
				return
			}
			if !review.Status.Allowed {
				verbs = append(verbs, verb)
			}
		}
		if verbs != nil {
			denied = append(denied, strings.Join(verbs, ", ")+" "+words[0])
		}
	}
	switch detail := who + " may not " + strings.Join(denied, "; "); {
	case denied == nil && agent == nil:
		r.ok("rbac", "you may install the chart")
	case denied == nil:
		r.ok("rbac", who+" has the rights that the agent needs")
	case agent == nil:
		r.add(Warning, "rbac", detail, "have a cluster administrator install the chart")
	default:
		r.add(Problem, "rbac", detail, "upgrade the release to restore its ClusterRole and binding, or grant those rights")
	}
}
