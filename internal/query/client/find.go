package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
)

const (
	// AgentSelector matches the labels of agents' pods.
	AgentSelector = nameSelector + "," + componentLabel + "=agent"

	nameSelector   = "app.kubernetes.io/name=topokeeper"
	componentLabel = "app.kubernetes.io/component"
)

// Selector matches the labels of the pods of a component: agent, guard or webhook.
func Selector(component string) string { return nameSelector + "," + componentLabel + "=" + component }

// Selection chooses peers in a cluster. The zero value is every agent.
type Selection struct {
	// Namespace is where topokeeper is installed. If it is empty, all are searched.
	Namespace string
	// Nodes and NodeSelector, a label selector, name nodes that are expected to answer.
	Nodes        []string
	NodeSelector string
	// Webhooks adds the pods of the webhook and the guard, unless nodes are named.
	Webhooks bool
}

// Find returns the chosen peers, to be reached by port-forward. A chosen node
// with no running agent is among them, and answers with an error that says so.
func Find(ctx context.Context, config *rest.Config, s Selection) ([]Peer, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*cmp.Or(config.Timeout, query.Timeout))
	defer cancel()

	if s.NodeSelector != "" {
		nodes, err := client.Nodes().List(ctx, metav1.ListOptions{LabelSelector: s.NodeSelector})
		if err != nil {
			return nil, fmt.Errorf("listing nodes: %w", err)
		}
		if len(nodes.Items) == 0 {
			return nil, fmt.Errorf("no node matches %q; see kubectl get nodes --show-labels", s.NodeSelector)
		}
		for _, node := range nodes.Items {
			s.Nodes = append(slices.Clip(s.Nodes), node.Name)
		}
	}
	options := metav1.ListOptions{LabelSelector: AgentSelector}
	if s.Webhooks && len(s.Nodes) == 0 {
		options.LabelSelector = nameSelector + "," + componentLabel + " in (agent,webhook,guard)"
	}
	if len(s.Nodes) == 1 {
		options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", s.Nodes[0]).String()
	}
	pods, err := client.Pods(s.Namespace).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("looking for agents: %w; with rights in one namespace only, set --agent-namespace, and on a node, --state-dir", err)
	}

	candidates := byPeer(pods.Items, s.Nodes)
	if len(candidates) == 0 {
		return nil, fmt.Errorf("no pod has the labels %s; install the chart, or on a node set --state-dir", AgentSelector)
	}
	var peers []Peer
	for _, name := range slices.Sorted(maps.Keys(candidates)) {
		pod, err := choose(candidates[name])
		if err != nil {
			peers = append(peers, Peer{Node: name, err: err})
			continue
		}
		target := client.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
		peer := newPeer(name, func(ctx context.Context) (net.Conn, error) { return forward(ctx, config, target) })
		peer.Namespace, peer.timeout = pod.Namespace, config.Timeout
		peers = append(peers, peer)
	}
	return peers, nil
}

// byPeer groups pods by the name of the peer that they stand for.
func byPeer(pods []corev1.Pod, nodes []string) map[string][]*corev1.Pod {
	groups := map[string][]*corev1.Pod{}
	for _, node := range nodes {
		groups[node] = nil
	}
	for i := range pods {
		pod := &pods[i]
		name := pod.Spec.NodeName
		if component := pod.Labels[componentLabel]; component != "agent" {
			if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
				continue // It has no log yet, or its log has gone with it.
			}
			name = component + "/" + pod.Name
		}
		if _, chosen := groups[name]; name != "" && (chosen || len(nodes) == 0) {
			groups[name] = append(groups[name], pod)
		}
	}
	return groups
}

// choose picks among the pods of one peer, of which an upgrade makes two.
func choose(pods []*corev1.Pod) (*corev1.Pod, error) {
	if len(pods) == 0 {
		return nil, errors.New("no agent is on this node; check its name, and the DaemonSet's nodeSelector and tolerations")
	}
	rank := func(pod *corev1.Pod) int {
		switch {
		case pod.Status.Phase != corev1.PodRunning:
			return 0
		case pod.DeletionTimestamp != nil:
			return 1
		default:
			return 2
		}
	}
	best := slices.MaxFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
	})
	for _, pod := range pods {
		// Anyone can put our labels on a pod, so none is preferred to another namespace's.
		if pod.Namespace != best.Namespace {
			return nil, fmt.Errorf("both %s/%s and %s/%s are labelled as its agent; choose with --agent-namespace", best.Namespace, best.Name, pod.Namespace, pod.Name)
		}
	}
	if rank(best) == 0 {
		return nil, fmt.Errorf("its agent is %s; see kubectl describe pod -n %s %s", best.Status.Phase, best.Namespace, best.Name)
	}
	return best, nil
}
