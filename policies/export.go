package policies

import "github.com/topokeeper/topokeeper/policies/decisionlog"

// Export hands an event to the decision-log sinks of the OPA configuration, through a queue in memory. It never blocks.
func (e *Engine) Export(event Event) {
	if e.remote != nil {
		e.remote.Export(event)
	}
}

// Sink returns the same sinks for [decisionlog.Log.Ship], or nil if the OPA configuration has none.
func (e *Engine) Sink() decisionlog.Sink {
	if e.remote == nil || e.remote.Uploader() == nil {
		return nil
	}
	return e.remote.Uploader()
}

// LogPolicy returns what the decision log needs to know of the set in force. Use it as [decisionlog.Options.Policy].
func (e *Engine) LogPolicy() decisionlog.Policy {
	set := e.set()
	policy := decisionlog.Policy{EraseKeys: set.Config.EraseKeys, Bundles: map[string]decisionlog.Bundle{}}
	for name, revision := range set.Sources.BundleRevisions {
		policy.Bundles[name] = decisionlog.Bundle{Revision: revision}
	}
	return policy
}
