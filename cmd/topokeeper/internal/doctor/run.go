package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/daemon"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/fanout"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

// Run checks the cluster and the chosen nodes, and prints the findings.
func Run(cmd *cobra.Command, source *nodes.Source, format *output.Format) error {
	findings, err := diagnose(cmd.Context(), source)
	// After an interrupt, the findings would blame the nodes for the requests that were cut short.
	if err := cmp.Or(context.Cause(cmd.Context()), err); err != nil {
		return err
	}
	if err := format.Print(cmd.OutOrStdout(), findings, func() error { return printDiagnosis(cmd.OutOrStdout(), format, findings) }); err != nil {
		return err
	}
	if slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == Problem }) {
		return output.ExitStatus(1)
	}
	return nil
}

func diagnose(ctx context.Context, source *nodes.Source) ([]Finding, error) {
	source.FallBack()
	r := &report{}
	cluster, err := reachCluster(ctx, source)
	switch {
	case err == nil:
		done := output.Progress("Checking the cluster")
		cluster.check(ctx, r)
		done()
	case !source.OnNode():
		return nil, err
	case source.Absent():
		r.skipped("crd, rbac", "they need a cluster; set --kubeconfig")
	default:
		r.skipped("crd, rbac", err.Error())
	}

	var all []*node
	if source.OnNode() || len(cluster.agents) > 0 {
		if all, err = askAgents(ctx, source); err != nil {
			return nil, err
		}
	}
	defer output.Progress("Checking the nodes")()
	if !source.OnNode() {
		bare, err := cluster.nodesWithoutAgent(ctx, source.Selection, all)
		if err != nil && len(all) == 0 {
			return nil, err
		}
		if len(all) > 0 && len(bare) > 0 {
			r.add(Warning, "agent", "no agent runs on "+output.Some(bare, 3), "if pods there need alignment, widen the chart's agent.nodeSelector and agent.tolerations")
			bare = nil
		}
		for _, name := range bare {
			all = append(all, &node{name: name})
		}
	}
	findings := make([][]Finding, len(all))
	fanout.Each(len(all), func(i int) {
		n := *all[i] // A copy, so that the node's pods are let go after its check.
		n.askAgent(ctx)
		if cluster != nil {
			cluster.examine(ctx, &n)
		}
		findings[i] = n.check(time.Now())
	})
	return append(r.findings, slices.Concat(findings...)...), nil
}

func askAgents(ctx context.Context, source *nodes.Source) ([]*node, error) {
	answers, err := source.Statuses(ctx)
	var all []*node
	for i, answer := range answers {
		n := &node{name: answer.Node, probed: source.Local, agentErr: answer.Err}
		if answer.Err == nil {
			n.status = &answers[i].Value
		}
		if answer.Err == nil && !source.Local {
			n.agent = source.Asked[i : i+1] // Both are in order of their nodes.
		}
		all = append(all, n)
	}
	return all, err
}

// askAgent adds what the agent knows beside its status. One that keeps no log, or is older, adds nothing.
func (n *node) askAgent(ctx context.Context) {
	filter := decisionlog.Filter{At: "rejected", Since: time.Now().Add(-recent)}
	for _, answer := range client.Ask[decisionlog.Page](ctx, n.agent, query.DecisionsURL(filter)) {
		for _, event := range answer.Value.Events {
			n.rejected = append(n.rejected, event.Labels[decisionlog.LabelNamespace]+"/"+event.Labels[decisionlog.LabelName])
		}
	}
	for _, answer := range client.Ask[daemon.PolicyStatus](ctx, n.agent, daemon.PolicyPath) {
		n.policy = answer.Value
	}
}

func reachCluster(ctx context.Context, source *nodes.Source) (*cluster, error) {
	api, err := source.Client()
	if err != nil {
		return nil, err
	}
	agents, err := api.Pods(source.Selection.Namespace).List(ctx, metav1.ListOptions{LabelSelector: client.AgentSelector})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("the API server: %w; check the kubeconfig, or on a node use --local", err)
	}
	c := &cluster{api: api, namespace: source.Selection.Namespace, agentsErr: err}
	if err == nil {
		c.agents = agents.Items
	}
	return c, nil
}

// nodesWithoutAgent returns the chosen Linux nodes that are not among those asked.
func (c *cluster) nodesWithoutAgent(ctx context.Context, chosen client.Selection, asked []*node) ([]string, error) {
	selector := strings.TrimSuffix(corev1.LabelOSStable+"!=windows,"+chosen.NodeSelector, ",")
	names, err := nodes.ListNames(ctx, c.api.RESTClient().Get().Resource("nodes").Param("labelSelector", selector))
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	for _, name := range chosen.Nodes {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no Linux node %q; see kubectl get nodes", name)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("no Linux node matches; see kubectl get nodes --show-labels")
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return len(chosen.Nodes) > 0 && !slices.Contains(chosen.Nodes, name) ||
			slices.ContainsFunc(asked, func(n *node) bool { return n.name == name })
	}), nil
}

// examine adds what the API server knows of a node.
func (c *cluster) examine(ctx context.Context, n *node) {
	n.guarded = c.guarded
	object, err := c.api.Nodes().Get(ctx, n.name, metav1.GetOptions{})
	if err != nil {
		n.apiErr = err
		return
	}
	n.object = object
	if n.status == nil {
		n.kubelet, n.kubeletErr = c.kubelet(ctx, n.name)
	}
	if n.pods, n.apiErr = nodes.PodsOn(ctx, c.api, n.name); n.apiErr != nil {
		return
	}
	if published, err := c.api.Topologies().Get(ctx, n.name, metav1.GetOptions{}); err == nil {
		n.published = published
	} else if !apierrors.IsNotFound(err) {
		n.apiErr = err
	}
}
