package decisionlog

import (
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies/decisionlog/internal/store"
	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/policies/internal/erase"
)

// maxEventPart bounds an event's input, and its result.
const maxEventPart = 512 << 10

func (l *Log) decisionEvent(d input.Decision, policy Policy) (Event, store.Entry, error) {
	event := Event{DecisionID: d.ID, Timestamp: d.Time, Path: PathRules, Revision: d.Revision, Bundles: policy.Bundles}
	eraser := &erase.Eraser{Keys: policy.EraseKeys}
	in := eraser.Input(*cmp.Or(d.Input, &input.Input{}))
	d.Result.Findings, d.Result.Cleared = eraser.Findings(d.Result.Findings), eraser.Findings(d.Result.Cleared)

	entry := store.Entry{At: string(in.At)}
	entry.Namespace, entry.Pod = subject(&in, d.Result.Action)
	return l.encode(event, entry, eraser, &in, d.Result)
}

func (l *Log) noteEvent(eventPath, revision, namespace, pod string, in, result any) (Event, store.Entry, error) {
	policy := l.options.Policy()
	event, eraser := Event{Path: eventPath, Revision: revision, Bundles: policy.Bundles}, &erase.Eraser{Keys: policy.EraseKeys}
	switch typed := in.(type) {
	case *input.ExcludeInput:
		in = eraser.ExcludeInput(*typed)
	case input.ExcludeInput:
		in = eraser.ExcludeInput(typed)
	case *input.Input:
		in = eraser.Input(*typed)
	case input.Input:
		in = eraser.Input(typed)
	}
	if verdict, ok := result.(input.Result); ok {
		verdict.Findings = eraser.Findings(verdict.Findings)
		result = verdict
	}
	return l.encode(event, store.Entry{At: path.Base(eventPath), Namespace: namespace, Pod: pod}, eraser, in, result)
}

// subject returns the namespace and name under which a decision is filed.
func subject(in *input.Input, action input.Action) (namespace, name string) {
	if in.Pod != nil {
		return in.Pod.Namespace, in.Pod.Name
	}
	object := in.Object
	if object == nil {
		object = in.OldObject
	}
	metadata, _ := object["metadata"].(map[string]any)
	namespace, _ = metadata["namespace"].(string)
	name, _ = metadata["name"].(string)
	// A controller retries a refused pod under a new name each time, which would escape the cap on one pod.
	if prefix, _ := metadata["generateName"].(string); prefix != "" && (name == "" || action == input.Deny && in.OldObject == nil) {
		name = prefix
	}
	return namespace, name
}

// encode completes an event and its entry.
func (l *Log) encode(event Event, entry store.Entry, eraser *erase.Eraser, in, result any) (Event, store.Entry, error) {
	event.Erased = eraser.Pointers
	if event.DecisionID == "" {
		event.DecisionID = uuid.NewString()
	}
	event.Timestamp = cmp.Or(event.Timestamp, time.Now()).UTC()
	clip := func(s string) string { return text.Clip(s, maxFilterValue) }
	entry.ID, entry.Time, entry.Namespace, entry.Pod = event.DecisionID, event.Timestamp, clip(entry.Namespace), clip(entry.Pod)
	event.Labels = map[string]string{}
	for key, value := range map[string]string{LabelNode: l.options.Node, LabelAt: entry.At, LabelNamespace: entry.Namespace, LabelName: entry.Pod} {
		if value != "" {
			event.Labels[key] = value
		}
	}

	if verdict, ok := result.(input.Result); ok {
		entry.Action, entry.Rules = string(verdict.Action), rulesOf(verdict)
	}
	if l.options.Shipped && event.Path != PathHoldings {
		entry.Rules = append(entry.Rules, [2]string{shipMark, ""})
	}

	var inputErr, resultErr, err error
	event.Input, inputErr = json.Marshal(in)
	event.Result, resultErr = json.Marshal(result)
	if err := errors.Join(inputErr, resultErr); err != nil {
		return event, entry, err
	}
	limit := int(min(maxEventPart, l.options.MaxBytes/32))
	if eraser.TooMany || len(event.Input)+len(strings.Join(event.Erased, `","`)) > limit {
		event.Input, event.Erased = json.RawMessage("null"), []string{"/input"}
	}
	if len(event.Result) > limit {
		event.Erased = append(event.Erased, "/result")
		event.Result = json.RawMessage("null")
		if verdict, ok := result.(input.Result); ok {
			// The action, and the start of the finding that led to it, always fit.
			brief := input.Result{Action: verdict.Action}
			if i := slices.IndexFunc(verdict.Findings, func(f input.Finding) bool { return f.Action == verdict.Action }); i >= 0 {
				brief.Findings = []input.Finding{{Rule: clip(verdict.Findings[i].Rule), Action: verdict.Action, Message: clip(verdict.Findings[i].Message)}}
			}
			if event.Result, err = json.Marshal(brief); err != nil {
				return event, entry, err
			}
		}
	}
	entry.Event, err = json.Marshal(event)
	return event, entry, err
}

// rulesOf pairs each rule in a verdict with what it did.
func rulesOf(verdict input.Result) (rules [][2]string) {
	for _, finding := range verdict.Findings {
		rules = append(rules, [2]string{finding.Rule, string(finding.Action)})
	}
	for _, finding := range verdict.Cleared {
		rules = append(rules, [2]string{finding.Rule, "cleared"})
	}
	for _, void := range verdict.Void {
		rules = append(rules, [2]string{void.Rule, "void"})
	}
	return slices.Compact(rules)
}
