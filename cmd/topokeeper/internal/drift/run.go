package drift

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/fanout"
	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/query/client"
)

// nodeDiff is the comparison for one node, or why there is none.
type nodeDiff struct {
	Node        string       `json:"node"`
	Differences []Difference `json:"differences"`
	Error       string       `json:"error,omitempty"`
}

// Run prints the differences on the chosen nodes.
func Run(cmd *cobra.Command, agents *nodes.Agents, format *output.Format) error {
	ctx := cmd.Context()
	api, err := agents.Client()
	if err != nil {
		return err
	}
	peers, err := agents.Peers(ctx)
	if err != nil {
		return err
	}
	report := make([]nodeDiff, len(peers))
	done := output.Progress("Comparing")
	fanout.Each(len(peers), func(i int) {
		// Each node's two sides are read together, so that they are of nearly the same moment.
		answer := client.Ask[query.Status](ctx, peers[i:i+1], query.StatusPath)[0]
		differences, err := compareLive(ctx, api, &answer)
		report[i] = nodeDiff{Node: answer.Node, Differences: differences}
		if err != nil {
			report[i].Error = err.Error()
		}
	})
	done()

	var failures error
	rows := [][]string{{"NODE", "FIELD", "LIVE", "AGENT", "REASON"}}
	for _, node := range report {
		if node.Error != "" {
			failures = errors.Join(failures, fmt.Errorf("%s: %s", node.Node, node.Error))
		}
		for _, d := range node.Differences {
			rows = append(rows, []string{node.Node, d.Field, cmp.Or(d.Live, "-"), cmp.Or(d.Agent, "-"), d.Reason})
		}
	}
	err = errors.Join(failures, format.Print(cmd.OutOrStdout(), report, func() error {
		if len(rows) > 1 {
			return format.Table(cmd.OutOrStdout(), rows)
		}
		if failures == nil {
			cmd.PrintErrln("No differences.")
		}
		return nil
	}))
	if err == nil && len(rows) > 1 {
		return output.ExitStatus(1)
	}
	return err
}

// compareLive returns both differences and an error if the agent's side is old.
func compareLive(ctx context.Context, api *kube.Client, answer *nodes.Answer) ([]Difference, error) {
	status := &answer.Value
	if answer.Err != nil {
		return nil, answer.Err
	}
	if status.Object == nil || status.Ledger == nil {
		return nil, errors.New("the agent has no object to publish yet; topokeeper doctor says why")
	}
	live, err := api.Topologies().Get(ctx, status.Object.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		live = nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the live object: %w", err)
	}
	return Compare(live, status), nodes.Stale(status)
}
