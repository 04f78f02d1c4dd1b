package topology

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/decisions"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/fanout"
	"github.com/topokeeper/topokeeper/internal/history"
)

// fromLogs reads from each node's decision log who held what at a time.
func fromLogs(ctx context.Context, source *nodes.Source, at string) (r report, _ error) {
	t, err := decisions.ParseTime(at, time.Now())
	if err != nil {
		return r, fmt.Errorf("--time %q: %w", at, err)
	}
	if source.Local {
		return r, errors.New("--time reads an agent's decision log; choose one with --node or --state-dir")
	}
	defer output.Progress("Reading the agents' logs")()
	peers, err := source.Peers(ctx)
	if err != nil {
		return r, err
	}
	all, errs := make([]node, len(peers)), make([]error, len(peers))
	fanout.Each(len(peers), func(i int) { all[i].Ledger, all[i].Recorded, errs[i] = history.At(ctx, t, peers[i].Page) })
	for i, n := range all {
		if errs[i] != nil {
			r.fail(peers[i].Node, errs[i])
			continue
		}
		n.Largest = n.Ledger.Largest()
		r.nodes = append(r.nodes, n)
	}
	return r, nil
}
