package decisionlog

import (
	"encoding/json"
	"time"
)

// The paths of events.
const (
	PathRules    = "topokeeper/rules"
	PathExclude  = "topokeeper/exclude"
	PathRejected = "topokeeper/rejected"
	PathEvicted  = "topokeeper/evicted"
	// PathHoldings is for records of what pods hold. They are not exported, and only a [Filter] that names them matches them.
	PathHoldings = "topokeeper/holdings"
)

// The keys of an event's labels. Each is absent where it has no value.
const (
	LabelNode = "node"
	// LabelAt holds a value of [Filter.At].
	LabelAt = "at"
	// LabelNamespace and LabelName name the pod or object that the event is about.
	LabelNamespace = "namespace"
	LabelName      = "name"
)

// Event is an entry of the decision log, in the form of OPA's decision events.
type Event struct {
	DecisionID string            `json:"decision_id"`
	Timestamp  time.Time         `json:"timestamp"`
	Path       string            `json:"path"`
	Labels     map[string]string `json:"labels,omitempty"`
	Revision   string            `json:"revision,omitempty"`
	// Bundles holds the bundles that were in force, by name.
	Bundles map[string]Bundle `json:"bundles,omitempty"`
	Input   json.RawMessage   `json:"input"`
	Result  json.RawMessage   `json:"result"`
	// Erased holds a JSON pointer to each value that was left out.
	Erased []string `json:"erased,omitempty"`
}

// Bundle describes one of OPA's bundles.
type Bundle struct {
	Revision string `json:"revision,omitempty"`
}
