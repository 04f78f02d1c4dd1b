package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/internal/query"
)

// agents is the flags that choose which agents to ask.
type agents struct {
	stateDir   string
	selection  query.Selection
	kubeconfig *kubeconfig
}

func agentFlags(cmd *cobra.Command) *agents {
	a := &agents{kubeconfig: kubeconfigFlags(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&a.stateDir, "state-dir", "", "on a node: the agent's state directory, such as /var/lib/topokeeper (default: ask through the cluster)")
	flags.StringSliceVar(&a.selection.Nodes, "node", nil, "ask only these nodes")
	flags.StringVarP(&a.selection.NodeSelector, "selector", "l", "", "ask only the nodes that match this label selector")
	flags.StringVar(&a.selection.Namespace, "agent-namespace", "", "namespace that topokeeper is installed in (default: search all)")
	cmd.MarkFlagsMutuallyExclusive("state-dir", "node", "selector")
	return a
}

// peers returns at least one peer, or an error.
func (a *agents) peers(ctx context.Context) ([]query.Peer, error) {
	if a.stateDir != "" {
		return []query.Peer{query.Local(a.stateDir)}, nil
	}
	config, err := a.kubeconfig.rest()
	if err != nil {
		return nil, err
	}
	return query.Find(ctx, config, a.selection)
}
