// Package cluster watches one Node and its Pods, and records Events about them.
package cluster

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/topokeeper/topokeeper/internal/kube"
)

// Cluster is the API server's view of one node. A nil Cluster knows nothing and records nothing.
type Cluster struct {
	name   string
	nodes  kube.Set[*corev1.Node]
	pods   kube.Set[*corev1.Pod]
	events record.EventRecorder
}

// Watch follows the named node until ctx ends. It calls changed, which must not
// block, after each change that matters to placement or to policy.
func Watch(ctx context.Context, config *rest.Config, node string, changed func()) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	core, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{name: node}
	if c.events, err = startRecorder(ctx, config, node); err != nil {
		return nil, err
	}

	c.nodes.Reduce, c.nodes.Same, c.nodes.Changed = reduceNode, sameNode, changed
	c.pods.Reduce, c.pods.Same, c.pods.Changed = reducePod, samePod, changed
	go c.nodes.Run(ctx, cache.NewListWatchFromClient(core.RESTClient(), "nodes", "", fields.OneTermEqualSelector(metav1.ObjectNameField, node)), &corev1.Node{})
	go c.pods.Run(ctx, cache.NewListWatchFromClient(core.RESTClient(), "pods", "", fields.OneTermEqualSelector("spec.nodeName", node)), &corev1.Pod{})
	return c, nil
}

// State returns the last known Node and Pods, with an error if they are missing or may be out of date.
// A Node keeps its address until something in it changes that a policy can see.
func (c *Cluster) State() (*corev1.Node, map[string]*corev1.Pod, error) {
	if c == nil {
		return nil, nil, nil
	}
	nodes, nodeErr := c.nodes.All()
	pods, podErr := c.pods.All()
	err := cmp.Or(nodeErr, podErr)
	if err == nil && nodes[c.name] == nil {
		err = fmt.Errorf("there is no Node %q; set NODE_NAME to this node's name", c.name)
	}
	return nodes[c.name], pods, err
}

// Pod returns the last known state of a pod, or nil.
func (c *Cluster) Pod(namespace, name string) *corev1.Pod {
	if c == nil {
		return nil
	}
	pod, _ := c.pods.Get(namespace + "/" + name)
	return pod
}
