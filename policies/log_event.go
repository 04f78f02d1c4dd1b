package policies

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
	"github.com/topokeeper/topokeeper/policies/internal/erase"
	"github.com/topokeeper/topokeeper/policies/internal/store"
)

// maxEventPart bounds an event's input, and its result.
const maxEventPart = 512 << 10

func (l *Log) decisionEvent(d Decision) (Event, store.Entry, error) {
	event := Event{DecisionID: d.ID, Timestamp: d.Time, Path: PathRules, Revision: d.Revision}
	var input Input
	if d.Input != nil {
		input = *d.Input
	}
	var erased, erasedOld []string
	input.Object, erased = erase.Object(input.Object, "/input/object")
	input.OldObject, erasedOld = erase.Object(input.OldObject, "/input/oldObject")
	event.Erased = slices.Concat(erased, erasedOld)

	entry := store.Entry{At: string(input.At), Action: string(d.Result.Action)}
	entry.Namespace, entry.Pod = input.subject(d.Result.Action)
	for _, finding := range d.Result.Findings {
		entry.Rules = append(entry.Rules, [2]string{finding.Rule, string(finding.Action)})
	}
	for _, finding := range d.Result.Cleared {
		entry.Rules = append(entry.Rules, [2]string{finding.Rule, "cleared"})
	}
	for _, void := range d.Result.Void {
		entry.Rules = append(entry.Rules, [2]string{void.Rule, "void"})
	}
	entry.Rules = slices.Compact(entry.Rules)
	return l.encode(event, entry, &input, d.Result)
}

func (l *Log) noteEvent(eventPath, revision, namespace, pod string, input, result any) (Event, store.Entry, error) {
	event := Event{Path: eventPath, Revision: revision}
	return l.encode(event, store.Entry{At: path.Base(eventPath), Namespace: namespace, Pod: pod}, input, result)
}

// subject returns the namespace and name under which a decision is filed.
func (in *Input) subject(action Action) (namespace, name string) {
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
	if prefix, _ := metadata["generateName"].(string); prefix != "" && (name == "" || action == Deny && in.OldObject == nil) {
		name = prefix
	}
	return namespace, name
}

// encode completes an event and its entry.
func (l *Log) encode(event Event, entry store.Entry, input, result any) (Event, store.Entry, error) {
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

	var inputErr, resultErr, err error
	event.Input, inputErr = json.Marshal(input)
	event.Result, resultErr = json.Marshal(result)
	if err := errors.Join(inputErr, resultErr); err != nil {
		return event, entry, err
	}
	limit := int(min(maxEventPart, l.options.MaxBytes/32))
	if len(event.Input)+len(strings.Join(event.Erased, `","`)) > limit {
		event.Input, event.Erased = json.RawMessage("null"), []string{"/input"}
	}
	if len(event.Result) > limit {
		event.Erased = append(event.Erased, "/result")
		event.Result = json.RawMessage("null")
		if verdict, ok := result.(Result); ok {
			// The action, and the start of the finding that led to it, always fit.
			brief := Result{Action: verdict.Action}
			if i := slices.IndexFunc(verdict.Findings, func(f Finding) bool { return f.Action == verdict.Action }); i >= 0 {
				brief.Findings = []Finding{{Rule: clip(verdict.Findings[i].Rule), Action: verdict.Action, Message: clip(verdict.Findings[i].Message)}}
			}
			if event.Result, err = json.Marshal(brief); err != nil {
				return event, entry, err
			}
		}
	}
	entry.Event, err = json.Marshal(event)
	return event, entry, err
}
