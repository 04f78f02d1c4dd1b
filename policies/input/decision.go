package input

import (
	"slices"
	"time"
)

// Action is what becomes of a rule's message.
type Action string

// The actions, mildest first. Allow is only ever a [Result]'s action.
const (
	Allow  Action = "allow"
	Off    Action = "off"
	DryRun Action = "dryrun"
	Warn   Action = "warn"
	Deny   Action = "deny"
)

// The ids under which the guard records its own refusals, as findings at [AtBind].
const (
	GuardFit  = "guard-fit"
	GuardBusy = "guard-busy"
)

// Finding is one message of one rule.
type Finding struct {
	Rule    string `json:"rule"`
	Action  Action `json:"action"`
	Message string `json:"message"`
	// Exception is the reason of the configured exception that lowered Action to DryRun.
	Exception string `json:"exception,omitempty"`
}

// Void is a rule that gave no answer: it erred, overran or is suspended.
type Void struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
}

// Result is the verdict of all rules on one input.
type Result struct {
	// Action is the strongest among the findings, or Allow.
	Action   Action    `json:"action"`
	Findings []Finding `json:"findings,omitempty"`
	Void     []Void    `json:"void,omitempty"`
	// Cleared lists the findings of an earlier audit that no longer hold.
	Cleared []Finding `json:"cleared,omitempty"`
	// DryRun says that the process only recorded its verdicts, so that every finding's action was lowered to DryRun.
	DryRun bool `json:"dryRun,omitempty"`
}

// Keep removes the findings for which keep is false, and sets the action by those that are left.
func (r *Result) Keep(keep func(Finding) bool) {
	r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool { return !keep(f) })
	r.SetAction()
}

// SetAction sets the action by the findings.
func (r *Result) SetAction() {
	r.Action = Allow
	for _, action := range []Action{Off, DryRun, Warn, Deny} {
		if slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Action == action }) {
			r.Action = action
		}
	}
}

// Decision is a verdict with all that is needed to log and replay it.
type Decision struct {
	ID       string
	Time     time.Time
	Revision string
	Input    *Input
	Result   Result
}

// Exclusions is what to leave out of the published object. Both lists are sorted.
type Exclusions struct {
	Resources []string `json:"resources"`
	// Pods are "namespace/name".
	Pods []string `json:"pods"`
}
