package policies

import (
	"encoding/json"
	"time"
)

// The paths of events.
const (
	PathRules    = "topokeeper/rules"
	PathExclude  = "topokeeper/exclude"
	PathRejected = "topokeeper/rejected"
)

// Event is an entry of the decision log, in the form of OPA's decision events.
type Event struct {
	DecisionID string            `json:"decision_id"`
	Timestamp  time.Time         `json:"timestamp"`
	Path       string            `json:"path"`
	Labels     map[string]string `json:"labels,omitempty"`
	Revision   string            `json:"revision,omitempty"`
	Input      json.RawMessage   `json:"input"`
	Result     json.RawMessage   `json:"result"`
	Erased     []string          `json:"erased,omitempty"`
}
