package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/doctor"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that NUMA scheduling will work, and say how to mend what will not",
		Long: `Check that NUMA scheduling will work, and say how to mend what will not.

It changes nothing. Before topokeeper is installed it checks what the API server
can tell, and with --local on a node, the rest.

Exit status: 0 if there is no problem, 1 if there is one, 2 if nothing could be checked.`,
		Example: "  topokeeper doctor\n  sudo topokeeper doctor --local",
		Args:    cobra.NoArgs,
	}
	source, out := nodeSourceFlags(cmd), outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		findings, err := source.diagnose(cmd.Context())
		if err != nil {
			return err
		}
		if err := out.print(cmd.OutOrStdout(), findings, func() error { return printDiagnosis(cmd.OutOrStdout(), findings) }); err != nil {
			return err
		}
		if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Status == doctor.Problem }) {
			return exitStatus(1)
		}
		return nil
	}
	return cmd
}

func (s *nodeSource) diagnose(ctx context.Context) ([]doctor.Finding, error) {
	s.fallBack()
	core, cluster, err := s.reachCluster(ctx)
	var findings []doctor.Finding
	switch {
	case err == nil:
		findings = cluster.Check(ctx)
	case !s.onNode():
		return nil, err
	default:
		findings = []doctor.Finding{{Check: "crd, rbac", Status: doctor.Skipped, Detail: "they need a cluster; set --kubeconfig"}}
		if _, unset := s.kubeconfig.rest(); unset == nil || s.kubeconfig.rules.ExplicitPath != "" {
			findings[0].Detail = err.Error()
		}
	}

	var nodes []*doctor.Node
	if s.onNode() || len(cluster.Agents) > 0 {
		answers, err := s.statuses(ctx)
		if err != nil {
			return nil, err
		}
		for i, answer := range answers {
			node := &doctor.Node{Name: answer.Node, Probed: s.local, AgentErr: answer.Err}
			if answer.Err == nil {
				node.Status = &answers[i].Value
			}
			nodes = append(nodes, node)
		}
	}
	if !s.onNode() {
		bare, err := s.nodesWithoutAgent(ctx, core, nodes)
		if err != nil && len(nodes) == 0 {
			return nil, err
		}
		if len(nodes) > 0 && len(bare) > 0 {
			findings = append(findings, doctor.Finding{
				Check: "agent", Status: doctor.Warning, Detail: "no agent runs on " + doctor.Some(bare, 3),
				Fix: "if pods there need alignment, widen the chart's agent.nodeSelector and agent.tolerations",
			})
			bare = nil
		}
		for _, name := range bare {
			nodes = append(nodes, &doctor.Node{Name: name})
		}
	}
	if cluster != nil {
		forEachNode(len(nodes), func(i int) { examineNode(ctx, core, cluster, nodes[i]) })
	}
	for _, node := range nodes {
		findings = append(findings, node.Check(time.Now())...)
	}
	return findings, nil
}

func (s *nodeSource) reachCluster(ctx context.Context) (*kube.Client, *doctor.Cluster, error) {
	core, err := s.core()
	if err != nil {
		return nil, nil, err
	}
	agents, err := core.Pods(s.selection.Namespace).List(ctx, metav1.ListOptions{LabelSelector: query.AgentSelector})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, nil, fmt.Errorf("the API server: %w; check the kubeconfig, or on a node use --local", err)
	}
	cluster := &doctor.Cluster{Client: core.RESTClient(), AgentsErr: err}
	if err == nil {
		cluster.Agents = agents.Items
	}
	return core, cluster, nil
}

// nodesWithoutAgent returns the chosen Linux nodes that are not among those asked.
func (s *nodeSource) nodesWithoutAgent(ctx context.Context, core *kube.Client, asked []*doctor.Node) ([]string, error) {
	selector := strings.TrimSuffix(corev1.LabelOSStable+"!=windows,"+s.selection.NodeSelector, ",")
	names, err := listNames(ctx, core.RESTClient().Get().Resource("nodes").Param("labelSelector", selector))
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	for _, name := range s.selection.Nodes {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no Linux node %q; see kubectl get nodes", name)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("no Linux node matches; see kubectl get nodes --show-labels")
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return len(s.selection.Nodes) > 0 && !slices.Contains(s.selection.Nodes, name) ||
			slices.ContainsFunc(asked, func(n *doctor.Node) bool { return n.Name == name })
	}), nil
}

// examineNode adds what the API server knows.
func examineNode(ctx context.Context, core *kube.Client, cluster *doctor.Cluster, node *doctor.Node) {
	object, err := core.Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	if err != nil {
		node.APIErr = err
		return
	}
	node.Object = object
	if node.Status == nil {
		node.Kubelet, node.KubeletErr = cluster.Kubelet(ctx, node.Name)
	}
	if node.Pods, node.APIErr = podsOnNode(ctx, core, node.Name); node.APIErr == nil {
		node.LastWriter, node.APIErr = cluster.LastWriter(ctx, node.Name)
	}
}

// printDiagnosis says each thing once, however many nodes it holds for, with the problems last.
func printDiagnosis(w io.Writer, findings []doctor.Finding) error {
	details := map[string]map[string]bool{}
	for _, f := range findings {
		if f.Status == doctor.OK {
			if details[f.Check] == nil {
				details[f.Check] = map[string]bool{}
			}
			details[f.Check][f.Detail] = true
		}
	}
	var distinct []doctor.Finding
	places := map[doctor.Finding][]string{}
	for _, f := range findings {
		place := cmp.Or(f.Node, "cluster")
		if f.Node = ""; f.Status == doctor.OK && len(details[f.Check]) > 3 {
			f.Detail = "the details differ; choose a node with --node"
		}
		if places[f] == nil {
			distinct = append(distinct, f)
		}
		places[f] = append(places[f], place)
	}
	var p prose
	rows := [][]string{{"STATUS", "CHECK", "WHERE", "DETAIL"}}
	counts := map[doctor.Status]int{}
	for _, status := range []doctor.Status{doctor.OK, doctor.Skipped, doctor.Warning, doctor.Problem} {
		for _, f := range distinct {
			if f.Status != status {
				continue
			}
			counts[status]++
			row := []string{string(status), f.Check, doctor.Some(places[f], 2)}
			for line := range strings.SplitSeq(f.Detail, "\n") {
				rows, row = append(rows, append(row, line)), make([]string, 3)
			}
			if f.Fix != "" {
				rows = append(rows, append(row, "fix: "+f.Fix))
			}
		}
	}
	p.table(rows)
	p.line("")
	p.line("Problems: %d. Warnings: %d. Skipped: %d.", counts[doctor.Problem], counts[doctor.Warning], counts[doctor.Skipped])
	_, err := p.WriteTo(w)
	return err
}
