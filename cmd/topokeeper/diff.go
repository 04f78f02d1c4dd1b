package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/drift"
	"github.com/topokeeper/topokeeper/internal/query"
)

// nodeDiff is the comparison for one node, or why there is none.
type nodeDiff struct {
	Node        string             `json:"node"`
	Differences []drift.Difference `json:"differences"`
	Error       string             `json:"error,omitempty"`
}

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show how each live NodeResourceTopology differs from the agent's, and why",
		Long: `Show how each live NodeResourceTopology differs from the agent's, and why. Use it while
the agents run with --no-publish beside another exporter.

The exit status is 0 with no differences, 1 with some, and 2 if a node could not be compared.`,
		Args: cobra.NoArgs,
	}
	agents, out := agentFlags(cmd), outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		config, err := agents.kubeconfig.rest()
		if err != nil {
			return err
		}
		config.QPS, config.Timeout = -1, query.Timeout // Requests go one at a time.
		client, err := dynamic.NewForConfig(config)
		if err != nil {
			return err
		}
		peers, err := agents.peers(ctx)
		if err != nil {
			return err
		}
		var report []nodeDiff
		var failures error
		rows := [][]string{{"NODE", "FIELD", "LIVE", "AGENT", "REASON"}}
		// A few nodes at a time, so that both sides of each are of nearly the same moment.
		for batch := range slices.Chunk(peers, 32) {
			for _, answer := range query.Ask[query.Status](ctx, batch, query.StatusPath) {
				node := nodeDiff{Node: answer.Node}
				if node.Differences, err = compareLive(ctx, client, &answer); err != nil {
					node.Error, failures = err.Error(), errors.Join(failures, fmt.Errorf("%s: %w", answer.Node, err))
				}
				for _, d := range node.Differences {
					rows = append(rows, []string{node.Node, d.Field, cmp.Or(d.Live, "-"), cmp.Or(d.Agent, "-"), d.Reason})
				}
				report = append(report, node)
			}
		}
		err = errors.Join(failures, out.print(cmd.OutOrStdout(), report, func() error {
			if len(rows) > 1 {
				return printTable(cmd.OutOrStdout(), rows)
			}
			if failures == nil {
				cmd.PrintErrln("No differences.")
			}
			return nil
		}))
		if err == nil && len(rows) > 1 {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}

func compareLive(ctx context.Context, client dynamic.Interface, answer *query.Answer[query.Status]) ([]drift.Difference, error) {
	status := &answer.Value
	if answer.Err != nil {
		return nil, answer.Err
	}
	if status.Object == nil || status.Ledger == nil {
		return nil, errors.New("the agent has no object to publish yet; topokeeper doctor says why")
	}
	stored, err := client.Resource(v1alpha2.SchemeGroupVersion.WithResource("noderesourcetopologies")).Get(ctx, status.Object.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return drift.Compare(nil, status), nil
	}
	var live v1alpha2.NodeResourceTopology
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &live)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the live object: %w", err)
	}
	return drift.Compare(&live, status), nil
}
