package decisions

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/policy"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
	"github.com/topokeeper/topokeeper/policies/input"
)

// replayed is a past decision with the result that it would have now.
type replayed struct {
	decisionlog.Event
	NewResult any `json:"new_result"`
	// Changes says in words how the two results differ.
	Changes []string `json:"changes"`

	was, now input.Action
}

// Replay judges the chosen decisions again with the loader's rules, and prints those that would change.
func Replay(cmd *cobra.Command, s *Selection, loader *policy.Loader) error {
	ctx, log, out := cmd.Context(), &s.Log, s.Format
	log.Filter.Namespace = s.Namespace()
	peers, err := s.Agents.Peers(ctx)
	if err != nil {
		return err
	}
	loader.Options.Namespace = policy.AgentsNamespace(s.Agents, peers)
	engine, err := loader.Load(cmd)
	if err != nil {
		return err
	}
	defer engine.Close()

	list := &listing{w: cmd.OutOrStdout(), out: out, header: []string{"TIME", "NODE", "AT", "SUBJECT", "WAS", "NOW", "ID", "CHANGE"}}
	var total, skipped, partial int
	unanswered, err := log.Read(ctx, peers, 0, func(event decisionlog.Event) error {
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

var (
	errNotDecision = errors.New("the event is not a decision of rules")
	errIncomplete  = errors.New("the event lacks what the rules need")
)

func replay(ctx context.Context, engine *policies.Engine, event decisionlog.Event) (replayed, error) {
	r := replayed{Event: event}
	decode := func(in, result any) error {
		if slices.Contains(event.Erased, "/input") || slices.Contains(event.Erased, "/result") {
			return errIncomplete
		}
		decoder := json.NewDecoder(bytes.NewReader(event.Input))
		decoder.UseNumber() // A float64 would round large integers.
		return errors.Join(decoder.Decode(in), json.Unmarshal(event.Result, result))
	}
	switch event.Path {
	case decisionlog.PathRules:
		var in input.Input
		var was input.Result
		if err := decode(&in, &was); err != nil {
			return r, err
		}
		// The guard's own refusals do not come from rules, so they stay as they were.
		own := slices.DeleteFunc(slices.Clone(was.Findings), func(f input.Finding) bool {
			return in.At != input.AtBind || f.Rule != input.GuardFit && f.Rule != input.GuardBusy
		})
		now := engine.Judge(ctx, policies.Request{Input: &in, Time: event.Timestamp, Findings: own, DryRun: was.DryRun, Trial: true}).Result
		r.NewResult, r.was, r.now, r.Changes = now, was.Action, now.Action, verdictChanges(was, now)
	case decisionlog.PathExclude:
		var in input.ExcludeInput
		var was input.Exclusions
		if err := decode(&in, &was); err != nil {
			return r, err
		}
		if len(in.Pods) == 0 && engine.State().ExcludesPods {
			return r, errIncomplete
		}
		now, err := engine.Exclude(ctx, &in)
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
func verdictChanges(was, now input.Result) []string {
	only := func(a, b []input.Finding) []input.Finding {
		return slices.DeleteFunc(slices.Clone(a), func(f input.Finding) bool {
			return slices.ContainsFunc(b, func(g input.Finding) bool { return f.Rule == g.Rule && f.Action == g.Action })
		})
	}
	var changes []string
	for _, f := range only(now.Findings, was.Findings) {
		changes = append(changes, fmt.Sprintf("+%s [%s] %s", f.Action, f.Rule, policy.Message(f)))
	}
	for _, f := range only(was.Findings, now.Findings) {
		changes = append(changes, fmt.Sprintf("-%s [%s] %s", f.Action, f.Rule, f.Message))
	}
	for _, v := range now.Void {
		if !slices.ContainsFunc(was.Void, func(w input.Void) bool { return v.Rule == w.Rule }) {
			changes = append(changes, fmt.Sprintf("+void [%s] %s", v.Rule, v.Reason))
		}
	}
	return changes
}

func exclusionChanges(was, now input.Exclusions) (changes []string) {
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
