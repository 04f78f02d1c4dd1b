package daemon

import "context"

// PolicyPath is the route at which every daemon serves its [PolicyStatus].
const PolicyPath = "/v1/policy"

// PolicyStatus describes the rules that one process runs.
type PolicyStatus struct {
	Revision string `json:"revision"`
	// Ready is false while rules are missing.
	Ready bool `json:"ready"`
	// Error is why the newest set was refused, or why rules are missing.
	Error     string   `json:"error,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
	Suspended []string `json:"suspended,omitempty"`
}

func (d *Daemon) policyStatus(context.Context) (any, error) {
	state := d.Engine.State()
	status := PolicyStatus{Revision: state.Revision, Ready: state.Ready, Warnings: d.Engine.Warnings(), Suspended: d.Engine.Suspended()}
	if state.Err != nil {
		status.Error = state.Err.Error()
	}
	return status, nil
}
