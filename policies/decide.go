package policies

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies/internal/config"
	"github.com/topokeeper/topokeeper/policies/internal/erase"
	"github.com/topokeeper/topokeeper/policies/internal/ruleset"
)

// The limits on what one rule adds to a decision, which is logged and shown in Events.
const (
	maxRuleMessages = 100
	maxMessageBytes = 2048
)

// Request is one input for [Engine.Judge], and how to judge it. Only Input is required.
type Request struct {
	Input *Input
	// Time is the decision's time, which time.now_ns gives a rule. The default is now.
	Time time.Time
	// Only chooses by id the rules to evaluate. The default is all that run at Input.At.
	Only func(rule string) bool
	// Findings are the caller's own, such as the guard's refusals. They join those of the rules.
	Findings []Finding
	// DryRun lowers every finding's action to dryrun.
	DryRun bool
	// Trial marks a what-if question: it is not counted in the metrics or in [Engine.Denials], and a void rule is not logged.
	Trial bool
}

// Decide runs the rules of in.At, and returns by the timeout or the end of ctx. It does not change in:
// the decision holds a copy, with the TAS fields filled in. It is safe for concurrent use.
func (e *Engine) Decide(ctx context.Context, in *Input) Decision {
	return e.DecideAt(ctx, in, time.Now())
}

// DecideAt is [Engine.Decide] with now as the decision's time, which is what time.now_ns gives a rule.
func (e *Engine) DecideAt(ctx context.Context, in *Input, now time.Time) Decision {
	return e.decide(ctx, Request{Input: in, Time: now}, false)
}

// Review is [Engine.Decide], except that in an update it leaves out what the old object violated already.
// Otherwise a bad object could not even lose its finalizers or scheduling gates.
func (e *Engine) Review(ctx context.Context, in *Input) Decision {
	return e.Judge(ctx, Request{Input: in})
}

// ReviewAt is to [Engine.Review] as [Engine.DecideAt] is to [Engine.Decide].
func (e *Engine) ReviewAt(ctx context.Context, in *Input, now time.Time) Decision {
	return e.Judge(ctx, Request{Input: in, Time: now})
}

// Judge is [Engine.Review] with the choices of a [Request].
func (e *Engine) Judge(ctx context.Context, r Request) Decision {
	return e.decide(ctx, r, r.Input.OldObject != nil)
}

func (e *Engine) decide(ctx context.Context, r Request, update bool) Decision {
	start := time.Now()
	r.Time = cmp.Or(r.Time, start)
	d := e.evaluate(ctx, r)
	if update && len(d.Result.Findings) > 0 {
		e.dropExistingFindings(ctx, r, &d.Result)
	}
	if d.Result.Action == Deny {
		e.lowerGuessedDenials(ctx, r, &d.Result)
	}
	if !r.Trial {
		e.denials.note(d)
		e.metrics.decided(r.Input.At, d.Result, time.Since(start))
	}
	return d
}

// dropExistingFindings removes the findings that the old object would get if it were created.
func (e *Engine) dropExistingFindings(ctx context.Context, r Request, result *Result) {
	r.Input, r.Findings = objects.Previous(r.Input), nil
	before := e.evaluate(ctx, r).Result
	result.Keep(func(f Finding) bool { return isVoid(*result, f.Rule) || !slices.Contains(before.Findings, f) })
}

// lowerGuessedDenials turns a denial into a warning if it rests on a pod template that was found only by its shape.
func (e *Engine) lowerGuessedDenials(ctx context.Context, r Request, result *Result) {
	if r.Input, r.Trial = objects.WithoutGuesses(r.Input), true; r.Input == nil {
		return
	}
	certain := e.evaluate(ctx, r).Result
	for i, f := range result.Findings {
		if f.Action == Deny && !isVoid(*result, f.Rule) && !isVoid(certain, f.Rule) && !slices.Contains(certain.Findings, f) {
			result.Findings[i].Action = Warn
		}
	}
	result.SetAction()
}

func isVoid(result Result, rule string) bool {
	return slices.ContainsFunc(result.Void, func(v Void) bool { return v.Rule == rule })
}

// evaluate runs the rules once, and gives each message its action.
func (e *Engine) evaluate(ctx context.Context, r Request) Decision {
	start, set := time.Now(), e.set()
	in, converted, err := e.prepare(r.Input)
	rules := slices.DeleteFunc(slices.Clone(set.At[in.At]), func(rule *ruleset.Rule) bool {
		return r.Only != nil && !r.Only(rule.ID) || rule.Action(0, in.At, set.Config.Action(rule.ID, in)) == Off
	})
	var answers []ruleset.Answer
	if err != nil {
		answers = slices.Repeat([]ruleset.Answer{{Err: err}}, len(rules))
	} else {
		answers = set.Evaluate(ctx, e.options.Timeout-time.Since(start), subjectOf(in), rules, converted, r.Time)
	}

	result := Result{DryRun: r.DryRun}
	secrets := sync.OnceValue(func() *erase.Eraser {
		eraser := &erase.Eraser{Keys: set.Config.EraseKeys}
		eraser.Input(*in)
		return eraser
	})
	hasSecrets := func() bool { return secrets().Count() > 0 }
	for i, answer := range answers {
		rule, messages := rules[i], answer.Value
		if answer.Err != nil {
			void := Void{Rule: rule.ID, Reason: voidReason(answer.Err, hasSecrets)}
			result.Void = append(result.Void, void)
			if !r.Trial {
				e.noteVoid(rule, subjectOf(in), answer.Err, void.Reason)
			}
			if last, denied := e.denials.lastVerdict(in, rule.ID); denied {
				messages[0] = []string{lastVerdictPrefix + last}
			} else if set.Config.DenyOnError {
				messages[0] = []string{onErrorPrefix + void.Reason}
			}
		}
		for list := range messages {
			if len(messages[list]) > 0 {
				result.Findings = append(result.Findings, e.findings(set, in, r.Time, rule, list, messages[list])...)
			}
		}
	}
	// A message about a pod becomes an Event. One about an object goes back to the object's author, and is erased only in the log.
	if in.Pod != nil && len(result.Findings) > 0 {
		result.Findings = secrets().Findings(result.Findings)
	}
	result.Findings = append(result.Findings, r.Findings...)
	if r.DryRun {
		for i := range result.Findings {
			result.Findings[i].Action = DryRun
		}
	}
	result.SetAction()
	slices.SortStableFunc(result.Findings, func(a, b Finding) int { return cmp.Compare(a.Rule, b.Rule) })
	slices.SortFunc(result.Void, func(a, b Void) int { return cmp.Compare(a.Rule, b.Rule) })
	return Decision{ID: uuid.NewString(), Time: r.Time, Revision: set.Revision, Input: in, Result: result}
}

// findings gives one of a rule's lists of messages its action, with scopes, exceptions and exemptions applied.
func (e *Engine) findings(set *ruleset.Set, in *Input, now time.Time, rule *ruleset.Rule, list int, messages []string) []Finding {
	finding, note := Finding{Rule: rule.ID, Action: rule.Action(list, in.At, set.Config.Action(rule.ID, in))}, ""
	if exception := set.Config.Exception(rule.ID, in, now); exception != nil && exception.Expired(now) {
		note = " (its exception expired at " + exception.Expires.Format(time.RFC3339) + ")"
	} else if exception != nil {
		finding.Action, finding.Exception = DryRun, clipMessage(exception.Reason)
	}
	if finding.Action == Deny && set.Config.Exempt(in, e.options.Namespace) {
		finding.Action = Warn
	}
	var findings []Finding
	for i, message := range messages {
		if i == maxRuleMessages {
			finding.Message = fmt.Sprintf("and %d more", len(messages)-i)
			return append(findings, finding)
		}
		finding.Message = clipMessage(message) + note
		findings = append(findings, finding)
	}
	return findings
}

func clipMessage(message string) string {
	if len(message) <= maxMessageBytes {
		return message
	}
	return text.Clip(message, maxMessageBytes) + "..."
}

// subjectOf names the pod or object of an input. A controller's attempts to create one pod share a name.
func subjectOf(in *Input) string {
	if in.Pod != nil {
		return in.Pod.Namespace + "/" + in.Pod.Name
	}
	metadata, _ := in.Object["metadata"].(map[string]any)
	name, _ := metadata["name"].(string)
	prefix, _ := metadata["generateName"].(string)
	return config.Namespace(in) + "/" + cmp.Or(prefix, name)
}
