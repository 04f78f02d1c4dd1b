package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/nrt"
)

var topologyAPI = "/apis/" + v1alpha2.SchemeGroupVersion.String()

// cluster asks an API server. It uses plain JSON, as typed clients for these few calls would grow the agent.
type cluster struct {
	api *kube.Client
	// namespace is where topokeeper is installed, or empty if that is not given.
	namespace string
	// agents are the agents' pods. agentsErr says why they are unknown.
	agents    []corev1.Pod
	agentsErr error
	// guarded says that the guard is registered. check sets it.
	guarded bool
}

func (c *cluster) get(path ...string) *rest.Request { return c.api.RESTClient().Get().AbsPath(path...) }

func call(ctx context.Context, request *rest.Request, into any) error {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}

// check adds the findings on the cluster as a whole.
func (c *cluster) check(ctx context.Context, r *report) {
	installed := len(c.agents) > 0
	switch {
	case c.agentsErr != nil:
		r.skipped("agent", fmt.Sprintf("agents could not be looked for: %v", c.agentsErr))
	case !installed:
		r.add(Warning, "agent", "topokeeper is not installed", "install the chart in deploy/helm/topokeeper")
	}
	const crd = "noderesourcetopologies.topology.node.k8s.io"
	var served metav1.APIResourceList
	switch err := call(ctx, c.get(topologyAPI), &served); {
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
	for _, pod := range c.agents {
		if account := pod.Namespace + "/" + pod.Spec.ServiceAccountName; !seen[account] {
			seen[account] = true
			rights := agentRights
			if !slices.Contains(pod.Spec.Containers[0].Args, "--no-publish") {
				rights = slices.Concat(agentRights, publisherRights)
			}
			c.checkRights(ctx, r, &pod, rights)
		}
	}
	c.checkWebhooks(ctx, r)
}

// kubelet reads a kubelet's running configuration through the API server.
func (c *cluster) kubelet(ctx context.Context, node string) (nrt.Kubelet, error) {
	var configz struct{ KubeletConfig nrt.Kubelet }
	err := call(ctx, c.api.RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("configz"), &configz)
	if err == nil && configz.KubeletConfig.TopologyPolicy == "" {
		err = errors.New("its configz names no topologyManagerPolicy")
	}
	configz.KubeletConfig.Source = "its configz, through the API server"
	return configz.KubeletConfig, err
}
