// Package cluster watches one Node, its Pods and the namespaces' labels, and records Events about them.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/nrt"
)

// Cluster is the API server's view of one node. A nil Cluster knows nothing and records nothing.
type Cluster struct {
	name       string
	client     *kube.Client
	nodes      kube.Set[*corev1.Node]
	pods       kube.Set[*corev1.Pod]
	namespaces namespaces
	events     *kube.Events
}

// Watch follows the named node until ctx ends. It calls changed, which must not
// block, after each change that matters to placement or to policy.
func Watch(ctx context.Context, config *rest.Config, node string, changed func()) (*Cluster, error) {
	config = kube.WithProtobuf(config)
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{name: node, client: client}
	if c.events, err = kube.StartEvents(ctx, config, corev1.EventSource{Component: "topokeeper", Host: node}); err != nil {
		return nil, err
	}

	c.nodes.Reduce, c.nodes.Same, c.nodes.Changed = reduceNode, sameNode, changed
	c.pods.Reduce, c.pods.Same, c.pods.Changed = reducePod, samePod, changed
	go c.nodes.Run(ctx, c.listWatch("nodes", fields.OneTermEqualSelector(metav1.ObjectNameField, node)), &corev1.Node{})
	go c.pods.Run(ctx, c.listWatch("pods", fields.OneTermEqualSelector("spec.nodeName", node)), &corev1.Pod{})
	return c, nil
}

func (c *Cluster) listWatch(resource string, selector fields.Selector) *cache.ListWatch {
	return cache.NewListWatchFromClient(c.client.RESTClient(), resource, "", selector)
}

// State returns the last known Node and Pods, with an error if they are missing or may be out of date.
// A Node keeps its address until something in it changes that the agent uses.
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

// Pod returns the last known state of the pod that the kubelet knows by uid, or nil.
func (c *Cluster) Pod(namespace, name, uid string) *corev1.Pod {
	if c == nil {
		return nil
	}
	if pod, found := c.pods.Get(namespace + "/" + name); found && nrt.KubeletUID(pod) == uid {
		return pod
	}
	return nil
}

// WarnPod records a warning on a pod. It never waits.
func (c *Cluster) WarnPod(namespace, name, uid, reason, message string) {
	if c == nil || name == "" {
		return
	}
	if pod := c.Pod(namespace, name, uid); pod != nil {
		uid = string(pod.UID) // A static pod's Events belong to its mirror, which has another UID.
	}
	c.events.WarnPod(namespace, name, uid, reason, message)
}

// WarnNode records a warning on the Node. It never waits.
func (c *Cluster) WarnNode(reason, message string) {
	if c != nil {
		c.events.WarnNode(c.name, reason, message)
	}
}

// Evict asks the Eviction API, which honours disruption budgets, to remove this very pod.
func (c *Cluster) Evict(ctx context.Context, pod *corev1.Pod) error {
	body := fmt.Appendf(nil, `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"namespace":%q,"name":%q},"deleteOptions":{"preconditions":{"uid":%q}}}`,
		pod.Namespace, pod.Name, pod.UID)
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return c.client.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		SetHeader("Content-Type", runtime.ContentTypeJSON).MaxRetries(0).Body(body).Do(ctx).Error()
}
