package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/internal/kube"
)

var errNoSuchKind = errors.New("the cluster has no such kind")

// cluster reads objects of any kind. It connects when it is first used.
type cluster struct {
	// config is nil if there is no cluster.
	config *nodes.Kubeconfig
	core   *kube.Client
	groups []discoveryv2.APIGroupDiscovery
}

func (c *cluster) connect() (err error) {
	switch {
	case c.core != nil:
	case c.config == nil || c.config.Absent():
		err = errors.New("no cluster to ask: none is configured; set --kubeconfig or KUBECONFIG")
	default:
		c.core, err = c.config.Client()
	}
	return err
}

// get returns an object of a kind that is named as for kubectl: by its plural, singular, short name or Kind.
// The empty group stands for any.
func (c *cluster) get(ctx context.Context, group, kind, namespace, name string) (map[string]any, error) {
	if err := c.discover(ctx); err != nil {
		return nil, err
	}
	for _, g := range c.groups {
		for _, version := range g.Versions {
			i := slices.IndexFunc(version.Resources, func(r discoveryv2.APIResourceDiscovery) bool {
				return slices.Contains(append([]string{r.Resource, r.SingularResource}, r.ShortNames...), strings.ToLower(kind))
			})
			if i < 0 || group != "" && group != g.Name && group != version.Version+"."+g.Name {
				continue
			}
			prefix := "/apis"
			if g.Name == "" {
				prefix = "/api"
			}
			resource := version.Resources[i]
			request := c.core.RESTClient().Get().AbsPath(path.Join(prefix, g.Name, version.Version)).Resource(resource.Resource).Name(name)
			body, err := fetch(ctx, request.NamespaceIfScoped(namespace, resource.Scope == discoveryv2.ScopeNamespace), runtime.ContentTypeJSON)
			if err != nil {
				return nil, err
			}
			var object map[string]any
			return object, utiljson.Unmarshal(body, &object)
		}
	}
	return nil, fmt.Errorf("%w as %s", errNoSuchKind, kind)
}

// discover reads the kinds, core ones first. The library for this would link the clients of every API group.
func (c *cluster) discover(ctx context.Context) error {
	if err := c.connect(); err != nil || c.groups != nil {
		return err
	}
	for _, root := range []string{"/api", "/apis"} {
		var list discoveryv2.APIGroupDiscoveryList
		body, err := fetch(ctx, c.core.RESTClient().Get().AbsPath(root), "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		if err != nil {
			return fmt.Errorf("reading the cluster's kinds: %w", err)
		}
		c.groups = append(c.groups, list.Items...)
	}
	return nil
}

func fetch(ctx context.Context, request *rest.Request, accept string) ([]byte, error) {
	result := request.SetHeader("Accept", accept).Do(ctx)
	body, _ := result.Raw() // Error has the server's own message.
	return body, result.Error()
}
