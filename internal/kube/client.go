// Package kube is what the agent, the servers and the CLI share for working with the API server:
// a small client, watched copies of objects, Events, and a few facts about pods and managed fields.
//
// The client knows only the types that topokeeper uses. Each of client-go's typed clients links
// and registers every API group, which the agent would pay for on every node.
package kube

import (
	"net/http"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
)

// Scheme knows the core types, Leases and NodeResourceTopologies.
var Scheme = runtime.NewScheme()

var parameters = runtime.NewParameterCodec(Scheme)

func init() {
	types := runtime.NewSchemeBuilder(corev1.AddToScheme, coordinationv1.AddToScheme, v1alpha2.AddToScheme)
	utilruntime.Must(types.AddToScheme(Scheme))
}

// Client speaks JSON, unless its configuration names another content type.
type Client struct{ core, coordination, topology *rest.RESTClient }

// NewClient makes no request.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(Scheme).WithoutConversion()
	if err := rest.SetKubernetesDefaults(config); err != nil {
		return nil, err
	}
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{}
	if c.core, err = groupClient(*config, transport, "/api", corev1.SchemeGroupVersion); err != nil {
		return nil, err
	}
	if c.coordination, err = groupClient(*config, transport, "/apis", coordinationv1.SchemeGroupVersion); err != nil {
		return nil, err
	}
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, "" // Custom resources have no protobuf form.
	c.topology, err = groupClient(*config, transport, "/apis", v1alpha2.SchemeGroupVersion)
	return c, err
}

func groupClient(config rest.Config, transport *http.Client, path string, group schema.GroupVersion) (*rest.RESTClient, error) {
	config.APIPath, config.GroupVersion = path, &group
	return rest.RESTClientForConfigAndClient(&config, transport)
}

// WithProtobuf returns a copy of config that asks for protobuf, which is smaller and quicker to decode than JSON.
func WithProtobuf(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return config
}

// RESTClient serves for any other request.
func (c *Client) RESTClient() *rest.RESTClient { return c.core }

// Pods takes the empty namespace for all.
func (c *Client) Pods(namespace string) *gentype.ClientWithList[*corev1.Pod, *corev1.PodList] {
	return gentype.NewClientWithList("pods", c.core, parameters, namespace, empty[corev1.Pod], empty[corev1.PodList])
}

// Nodes returns the client for Nodes.
func (c *Client) Nodes() *gentype.ClientWithList[*corev1.Node, *corev1.NodeList] {
	return gentype.NewClientWithList("nodes", c.core, parameters, "", empty[corev1.Node], empty[corev1.NodeList])
}

// Namespaces returns the client for Namespaces.
func (c *Client) Namespaces() *gentype.ClientWithList[*corev1.Namespace, *corev1.NamespaceList] {
	return gentype.NewClientWithList("namespaces", c.core, parameters, "", empty[corev1.Namespace], empty[corev1.NamespaceList])
}

// Leases returns the client for the Leases of a namespace.
func (c *Client) Leases(namespace string) *gentype.Client[*coordinationv1.Lease] {
	return gentype.NewClient("leases", c.coordination, parameters, namespace, empty[coordinationv1.Lease])
}

// Topologies returns the client for NodeResourceTopologies.
func (c *Client) Topologies() *gentype.ClientWithList[*v1alpha2.NodeResourceTopology, *v1alpha2.NodeResourceTopologyList] {
	return gentype.NewClientWithList("noderesourcetopologies", c.topology, parameters, "",
		empty[v1alpha2.NodeResourceTopology], empty[v1alpha2.NodeResourceTopologyList])
}

func empty[T any]() *T { return new(T) }
