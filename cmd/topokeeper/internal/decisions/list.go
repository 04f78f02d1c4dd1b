// Package decisions has the commands that list, show and replay the decisions in the logs of agents and replicas.
package decisions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/internal/query/client"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

// Selection holds the flags that choose decisions and their format.
type Selection struct {
	Agents *nodes.Agents
	// Namespace returns the namespace to look in, or "" for all.
	Namespace func() string
	Log       client.Decisions
	Format    *output.Format
}

// List holds the flags of `decisions`.
type List struct {
	*Selection
	Limit  int
	Follow bool
}

// Run lists the chosen decisions, or shows the one whose ID is the argument.
func (l *List) Run(cmd *cobra.Command, args []string) error {
	ctx, log, out := cmd.Context(), &l.Log, l.Format
	if len(args) == 1 && (l.Follow || args[0] == "") {
		return errors.New("give either a decision's ID or --follow")
	}
	if l.Follow && !log.Filter.Until.IsZero() {
		return errors.New("give either --until or --follow")
	}
	log.Filter.Namespace = l.Namespace()
	if err := log.Filter.Validate(); err != nil {
		return err
	}
	done := output.Progress("Asking the agents")
	defer done()
	peers, err := l.Agents.Peers(ctx)
	if err != nil {
		return err
	}
	if len(args) == 1 {
		log.Filter.ID = args[0]
		event, err := findDecision(ctx, log, peers)
		if done(); err != nil {
			return err
		}
		return showDecision(cmd.OutOrStdout(), out, event)
	}

	list := &listing{w: cmd.OutOrStdout(), out: out, header: []string{"TIME", "NODE", "AT", "SUBJECT", "ACTION", "ID", "DETAIL"}}
	add := func(event decisionlog.Event) error {
		done()
		return list.add(event, func() []string { return eventRow(event) })
	}
	unanswered, err := log.Read(ctx, peers, l.Limit, add)
	done()
	if err := errors.Join(err, list.flush()); err != nil {
		return err
	}
	if !l.Follow {
		switch {
		case list.count == 0 && unanswered == nil:
			cmd.PrintErrln("No decisions match.")
		case list.count > 0 && list.count == l.Limit && !cmd.Flags().Changed("limit"):
			cmd.PrintErrf("These are the newest %d; --limit shows more.\n", l.Limit)
		}
		return unanswered
	}
	warn := func(err error) {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			cmd.PrintErrln("topokeeper:", text.Printable(line))
		}
	}
	if unanswered != nil {
		warn(unanswered)
	}
	return log.Follow(ctx, peers, l.Agents.Peers, func(events []decisionlog.Event) error {
		for _, event := range events {
			if err := add(event); err != nil {
				return err
			}
		}
		return list.flush()
	}, warn)
}

func findDecision(ctx context.Context, log *client.Decisions, peers []client.Peer) (found *decisionlog.Event, _ error) {
	unanswered, err := log.Read(ctx, peers, 1, func(event decisionlog.Event) error { found = &event; return nil })
	if err == nil && found == nil {
		err = errors.Join(unanswered, fmt.Errorf("found no decision with the ID %q; it may have aged out of the log", log.Filter.ID))
	}
	return found, err
}

// showDecision prints YAML unless JSON is asked for, as a table could not hold the whole event.
func showDecision(w io.Writer, out *output.Format, event *decisionlog.Event) error {
	if out.Name == "json" {
		return output.JSON(w, event, "")
	}
	return (&output.Format{Name: "yaml"}).Print(w, event, nil)
}
