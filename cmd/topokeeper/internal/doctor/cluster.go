package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/nrt"
)

var topologyAPI = "/apis/" + v1alpha2.SchemeGroupVersion.String()

// Cluster asks an API server. It uses plain JSON, as typed clients for these few calls would grow the agent.
type Cluster struct {
	Client rest.Interface
	// Agents are the agents' pods. AgentsErr says why they are unknown.
	Agents    []corev1.Pod
	AgentsErr error
}

func call(ctx context.Context, request *rest.Request, into any) error {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}

// Check returns the findings on the cluster as a whole.
func (c *Cluster) Check(ctx context.Context) []Finding {
	r := &report{}
	installed := len(c.Agents) > 0
	switch {
	case c.AgentsErr != nil:
		r.skipped("agent", fmt.Sprintf("agents could not be looked for: %v", c.AgentsErr))
	case !installed:
		r.add(Warning, "agent", "topokeeper is not installed", "install the chart in deploy/helm/topokeeper")
	}
	const crd = "noderesourcetopologies.topology.node.k8s.io"
	var served metav1.APIResourceList
	switch err := call(ctx, c.Client.Get().AbsPath(topologyAPI), &served); {
	case err == nil:
		r.ok("crd", crd+" is served as v1alpha2")
	case !apierrors.IsNotFound(err):
		r.skipped("crd", err.Error())
	case installed:
		r.add(Problem, "crd", crd+" is not served as v1alpha2", "upgrade the release with crd.install=true")
	default:
		r.add(Warning, "crd", crd+" is not served as v1alpha2 yet", "leave crd.install=true when you install the chart")
	}
	if !installed {
		c.checkRights(ctx, r, nil, installerRights)
	}
	seen := map[string]bool{}
	for _, pod := range c.Agents {
		if account := pod.Namespace + "/" + pod.Spec.ServiceAccountName; !seen[account] {
			seen[account] = true
			rights := agentRights
			if !slices.Contains(pod.Spec.Containers[0].Args, "--no-publish") {
				rights = slices.Concat(agentRights, publisherRights)
			}
			c.checkRights(ctx, r, &pod, rights)
		}
	}
	return r.findings
}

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
func (c *Cluster) checkRights(ctx context.Context, r *report, agent *corev1.Pod, rights []string) {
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
			request := c.Client.Post().AbsPath("/apis/authorization.k8s.io/v1", strings.ToLower(kind)+"s").SetHeader("Content-Type", "application/json").Body(body)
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

// LastWriter returns the field manager that last wrote the content of a node's NodeResourceTopology, if there is one.
func (c *Cluster) LastWriter(ctx context.Context, node string) (string, error) {
	var object metav1.PartialObjectMetadata
	if err := call(ctx, c.Client.Get().AbsPath(topologyAPI, "noderesourcetopologies", node), &object); err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	return kube.LastWriter(object.ManagedFields), nil
}

// Kubelet reads a kubelet's running configuration through the API server.
func (c *Cluster) Kubelet(ctx context.Context, node string) (nrt.Kubelet, error) {
	var configz struct{ KubeletConfig nrt.Kubelet }
	err := call(ctx, c.Client.Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("configz"), &configz)
	if err == nil && configz.KubeletConfig.TopologyPolicy == "" {
		err = errors.New("its configz names no topologyManagerPolicy")
	}
	configz.KubeletConfig.Source = "its configz, through the API server"
	return configz.KubeletConfig, err
}
