package policies

import (
	"errors"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/topokeeper/topokeeper/policies/internal/document"
	"github.com/topokeeper/topokeeper/policies/internal/ruleset"
	"github.com/topokeeper/topokeeper/policies/internal/sandbox"
)

// The starts of the messages that stand in for a void rule's answer.
const (
	lastVerdictPrefix = "the rule gave no answer, so its last verdict stands: "
	onErrorPrefix     = "the rule gave no answer and onError is deny: "
)

// voidReason says why a rule gave no answer. The error of a built-in function may quote its argument,
// in any form that the rule gave it, so if the input has secrets only the function is named.
func voidReason(err error, hasSecrets func() bool) string {
	const withheld = "; the details are withheld, as they could quote an erased value"
	failure, ok := errors.AsType[*topdown.Error](err)
	switch {
	case ok && (failure.Code == topdown.BuiltinErr || failure.Code == topdown.TypeErr) && !errors.Is(err, document.ErrLimit) && hasSecrets():
		function, _, _ := strings.Cut(failure.Message, ":")
		if ast.BuiltinMap[function] == nil {
			function = "a call"
		}
		err = &topdown.Error{Code: failure.Code, Location: failure.Location, Message: function + " failed" + withheld}
	case strings.HasPrefix(err.Error(), "panic:") && hasSecrets():
		return "panic" + withheld
	}
	return clipMessage(err.Error())
}

// noteVoid counts and logs a rule that gave no answer.
func (e *Engine) noteVoid(rule *ruleset.Rule, subject string, err error, reason string) {
	cause := "error"
	switch {
	case errors.Is(err, sandbox.ErrSuspended):
		cause = "suspended"
	case errors.Is(err, sandbox.ErrTime), errors.Is(err, sandbox.ErrMemory):
		cause = "overrun"
	}
	e.metrics.voids.WithLabelValues(rule.ID, cause).Inc()
	if cause == "overrun" && rule.Breaker.Suspended("", time.Now()) {
		e.options.Logger.Error("rule suspended after repeated overruns", "rule", rule.ID, "for", sandbox.Suspension, "cause", reason)
	} else if cause != "suspended" && e.voidLog.Allow() {
		e.options.Logger.Warn("rule gave no answer", "rule", rule.ID, "subject", subject, "cause", reason)
	}
}
