package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/policies"
)

// replayed is a past decision with the result that it would have now.
type replayed struct {
	policies.Event
	NewResult any `json:"new_result"`
	// Changes says in words how the two results differ.
	Changes []string `json:"changes"`

	was, now policies.Action
}

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Show which past decisions other rules would change",
		Long: `Show which past decisions other rules would change. Each logged input is judged again, as of
its own time, by the built-in rules and those given. Nothing is taken from the agents but their
logs, so pass their --config too if they have one.`,
		Example: "  topokeeper decisions replay --policy-dir ./new --since 7d",
		Args:    cobra.NoArgs,
	}
	agents, log, out := logFlags(cmd)
	options := policyFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		peers, err := agents.peers(ctx)
		if err != nil {
			return err
		}
		// The agents' own namespace is exempt by default.
		options.Namespace = agents.selection.Namespace
		for _, peer := range peers {
			options.Namespace = cmp.Or(options.Namespace, peer.Namespace)
		}
		options.Namespace = cmp.Or(options.Namespace, os.Getenv("KUBERNETES_NAMESPACE"))
		engine, err := policies.Load(ctx, *options)
		if err != nil {
			return err
		}
		defer engine.Close()

		list := &listing{w: cmd.OutOrStdout(), out: out, header: []string{"TIME", "NODE", "AT", "SUBJECT", "WAS", "NOW", "ID", "CHANGE"}}
		var total, skipped, partial int
		unanswered, err := log.Read(ctx, peers, 0, func(event policies.Event) error {
			r, err := replay(ctx, engine, event)
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case errors.Is(err, errNotDecision):
				return nil
			case errors.Is(err, errIncomplete):
				skipped++
				return nil
			case err != nil:
				return fmt.Errorf("decision %s: %w; use the same version of topokeeper as the agent", event.DecisionID, err)
			}
			total++
			if len(event.Erased) > 0 {
				partial++
			}
			if len(r.Changes) == 0 {
				return nil
			}
			return list.add(r, func() []string {
				return append(eventColumns(event), string(r.was), string(r.now), event.DecisionID, clipDetail(firstOf(r.Changes)))
			})
		})
		if err := errors.Join(err, list.flush()); err != nil {
			return err
		}
		cmd.PrintErrf("%d of %d decisions would change.\n", list.count, total)
		if partial > 0 {
			cmd.PrintErrf("%d had values erased, such as env and commands; a rule that reads those did not see them.\n", partial)
		}
		if skipped > 0 {
			cmd.PrintErrf("%d more could not be replayed, as the log holds too little of them.\n", skipped)
		}
		return unanswered
	}
	return cmd
}

var (
	errNotDecision = errors.New("the event is not a decision of rules")
	errIncomplete  = errors.New("the event lacks what the rules need")
)

func replay(ctx context.Context, engine *policies.Engine, event policies.Event) (replayed, error) {
	r := replayed{Event: event}
	decode := func(input, result any) error {
		if slices.Contains(event.Erased, "/input") || slices.Contains(event.Erased, "/result") {
			return errIncomplete
		}
		decoder := json.NewDecoder(bytes.NewReader(event.Input))
		decoder.UseNumber() // A float64 would round large integers.
		return errors.Join(decoder.Decode(input), json.Unmarshal(event.Result, result))
	}
	switch event.Path {
	case policies.PathRules:
		var input policies.Input
		var was policies.Result
		if err := decode(&input, &was); err != nil {
			return r, err
		}
		now := engine.ReviewAt(ctx, &input, event.Timestamp).Result
		r.NewResult, r.was, r.now, r.Changes = now, was.Action, now.Action, verdictChanges(was, now)
	case policies.PathExclude:
		var input policies.ExcludeInput
		var was policies.Exclusions
		if err := decode(&input, &was); err != nil {
			return r, err
		}
		if len(input.Pods) == 0 && engine.State().ExcludesPods {
			return r, errIncomplete
		}
		now, err := engine.Exclude(ctx, &input)
		r.NewResult, r.Changes = now, exclusionChanges(was, now)
		if err != nil {
			r.Changes = []string{"void: " + err.Error()}
		}
	default:
		return r, errNotDecision
	}
	return r, nil
}

// verdictChanges compares what each rule did. A reworded message is not a change.
func verdictChanges(was, now policies.Result) []string {
	only := func(a, b []policies.Finding) []policies.Finding {
		return slices.DeleteFunc(slices.Clone(a), func(f policies.Finding) bool {
			return slices.ContainsFunc(b, func(g policies.Finding) bool { return f.Rule == g.Rule && f.Action == g.Action })
		})
	}
	var changes []string
	for _, f := range only(now.Findings, was.Findings) {
		changes = append(changes, fmt.Sprintf("+%s [%s] %s", f.Action, f.Rule, f.Message))
	}
	for _, f := range only(was.Findings, now.Findings) {
		changes = append(changes, fmt.Sprintf("-%s [%s] %s", f.Action, f.Rule, f.Message))
	}
	for _, v := range now.Void {
		if !slices.ContainsFunc(was.Void, func(w policies.Void) bool { return v.Rule == w.Rule }) {
			changes = append(changes, fmt.Sprintf("+void [%s] %s", v.Rule, v.Reason))
		}
	}
	return changes
}

func exclusionChanges(was, now policies.Exclusions) (changes []string) {
	only := func(sign, kind string, a, b []string) {
		for _, name := range a {
			if !slices.Contains(b, name) {
				changes = append(changes, fmt.Sprintf("%sexclude %s %s", sign, kind, name))
			}
		}
	}
	only("+", "resource", now.Resources, was.Resources)
	only("+", "pod", now.Pods, was.Pods)
	only("-", "resource", was.Resources, now.Resources)
	only("-", "pod", was.Pods, now.Pods)
	return changes
}
