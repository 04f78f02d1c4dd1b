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
	peers, err := l.Agents.Peers(ctx)
	if err != nil {
		return err
	}
	if len(args) == 1 {
		log.Filter.ID = args[0]
		return showDecision(ctx, cmd.OutOrStdout(), out, log, peers)
	}

	list := &listing{w: cmd.OutOrStdout(), out: out, header: []string{"TIME", "NODE", "AT", "SUBJECT", "ACTION", "ID", "DETAIL"}}
	add := func(event decisionlog.Event) error {
		return list.add(event, func() []string { return eventRow(event) })
	}
	unanswered, err := log.Read(ctx, peers, l.Limit, add)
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

func showDecision(ctx context.Context, w io.Writer, out *output.Format, log *client.Decisions, peers []client.Peer) error {
	var found *decisionlog.Event
	unanswered, err := log.Read(ctx, peers, 1, func(event decisionlog.Event) error { found = &event; return nil })
	switch {
	case err != nil:
		return err
	case found == nil:
		return errors.Join(unanswered, fmt.Errorf("found no decision with the ID %q; it may have aged out of the log", log.Filter.ID))
	case out.Name == "json":
		return output.JSON(w, found, "")
	}
	// YAML is the readable form, and escapes what a terminal would act on.
	return (&output.Format{Name: "yaml"}).Print(w, found, nil)
}
