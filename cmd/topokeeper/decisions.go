package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/internal/query"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies"
)

func init() { commands = append(commands, decisionsCommand) }

func decisionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decisions [ID]",
		Short: "List what the rules decided, or show one decision whole",
		Example: `  topokeeper decisions --action deny --since 1h
  topokeeper decisions -n ml --pod trainer-0 -f
  topokeeper decisions --state-dir /var/lib/topokeeper --limit 0 -o json`,
		Args: cobra.MaximumNArgs(1),
	}
	agents, log, out := logFlags(cmd)
	limit := cmd.Flags().Int("limit", 100, fmt.Sprintf("show this many of the newest matches, at most %d; 0 shows all", query.MaxLimit))
	follow := cmd.Flags().BoolP("follow", "f", false, "keep printing new decisions")
	cmd.AddCommand(replayCommand())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if len(args) == 1 && (*follow || args[0] == "") {
			return errors.New("give either a decision's ID or --follow")
		}
		if err := log.Filter.Validate(); err != nil {
			return err
		}
		peers, err := agents.peers(ctx)
		if err != nil {
			return err
		}
		if len(args) == 1 {
			log.Filter.ID = args[0]
			return showDecision(ctx, cmd.OutOrStdout(), out, log, peers)
		}

		list := &listing{w: cmd.OutOrStdout(), out: out, header: []string{"TIME", "NODE", "AT", "SUBJECT", "ACTION", "ID", "DETAIL"}}
		add := func(event policies.Event) error { return list.add(event, func() []string { return eventRow(event) }) }
		unanswered, err := log.Read(ctx, peers, *limit, add)
		if err := errors.Join(err, list.flush()); err != nil {
			return err
		}
		if !*follow {
			switch {
			case list.count == 0 && unanswered == nil:
				cmd.PrintErrln("No decisions match.")
			case list.count > 0 && list.count == *limit && !cmd.Flags().Changed("limit"):
				cmd.PrintErrf("These are the newest %d; --limit shows more.\n", *limit)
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
		return log.Follow(ctx, peers, agents.peers, func(events []policies.Event) error {
			for _, event := range events {
				if err := add(event); err != nil {
					return err
				}
			}
			return list.flush()
		}, warn)
	}
	return cmd
}

// logFlags adds the flags that choose decisions and their format.
func logFlags(cmd *cobra.Command) (*agents, *query.Decisions, *output) {
	agents, log := agentFlags(cmd), &query.Decisions{}
	agents.selection.Webhooks = true
	f, flags := &log.Filter, cmd.Flags()
	flags.StringVarP(&f.Namespace, "namespace", "n", "", "only this namespace (default: all)")
	flags.StringVar(&f.Pod, "pod", "", "only this pod, or this object at the webhook")
	flags.StringVar(&f.Rule, "rule", "", "only decisions in which this rule had a finding or was void")
	flags.StringVar((*string)(&f.Action), "action", "", "only this action, of --rule if that is set: allow, dryrun, warn or deny")
	flags.StringVar(&f.At, "at", "", "only this point: node, audit, webhook, exclude or rejected")
	flags.Func("since", "only from this `time` on: an age such as 90m or 7d, a date, or an RFC 3339 time", func(value string) (err error) {
		f.Since, err = parseSince(value, time.Now())
		return err
	})
	return agents, log, outputFlag(cmd)
}

func parseSince(value string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.ParseInLocation(layout, value, now.Location()); err == nil {
			return t, nil
		}
	}
	const day = 24 * time.Hour
	if number, ok := strings.CutSuffix(value, "d"); ok {
		if days, err := strconv.ParseFloat(number, 64); err == nil && days >= 0 && days <= float64(math.MaxInt64/day) {
			return now.Add(-time.Duration(days * float64(day))), nil
		}
	}
	if age, err := time.ParseDuration(value); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	return time.Time{}, errors.New("use an age such as 90m or 7d, a date such as 2026-03-01, or a time such as 2026-03-01T09:00:00Z")
}

func showDecision(ctx context.Context, w io.Writer, out *output, log *query.Decisions, peers []query.Peer) error {
	var found *policies.Event
	unanswered, err := log.Read(ctx, peers, 1, func(event policies.Event) error { found = &event; return nil })
	switch {
	case err != nil:
		return err
	case found == nil:
		return errors.Join(unanswered, fmt.Errorf("found no decision with the ID %q; it may have aged out of the log", log.Filter.ID))
	case out.format == "json":
		return json.NewEncoder(w).Encode(found)
	}
	// YAML is the readable form, and escapes what a terminal would act on.
	return (&output{format: "yaml"}).print(w, found, nil)
}
