// Package kube is what the agent, the servers and the CLI share for working with the API server:
// a small client, watched copies of objects, and a few facts about pods and managed fields.
//
// The client knows the core API group alone. Each of client-go's typed clients links and
// registers every group, which the agent would pay for on every node.
package kube

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
)

// Scheme knows the core types.
var Scheme = runtime.NewScheme()

func init() { utilruntime.Must(corev1.AddToScheme(Scheme)) }

// Client speaks JSON, unless its configuration names another content type.
type Client struct{ rest *rest.RESTClient }

// NewClient makes no request.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(Scheme).WithoutConversion()
	if err := rest.SetKubernetesDefaults(config); err != nil {
		return nil, err
	}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Client{client}, nil
}

// RESTClient serves for any other request.
func (c *Client) RESTClient() *rest.RESTClient { return c.rest }

// Pods takes the empty namespace for all.
func (c *Client) Pods(namespace string) *gentype.ClientWithList[*corev1.Pod, *corev1.PodList] {
	return gentype.NewClientWithList("pods", c.rest, runtime.NewParameterCodec(Scheme), namespace,
		func() *corev1.Pod { return &corev1.Pod{} }, func() *corev1.PodList { return &corev1.PodList{} })
}

// Nodes returns the client for Nodes.
func (c *Client) Nodes() *gentype.ClientWithList[*corev1.Node, *corev1.NodeList] {
	return gentype.NewClientWithList("nodes", c.rest, runtime.NewParameterCodec(Scheme), "",
		func() *corev1.Node { return &corev1.Node{} }, func() *corev1.NodeList { return &corev1.NodeList{} })
}
