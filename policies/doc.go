// Package policies holds the built-in Rego and the engine that runs it beside users' rules.
// Package [input] defines what rules see and decide, and package [decisionlog] keeps their decisions.
//
// An [Engine] answers within its timeout whatever a rule does, so [Engine.Decide]
// returns no error: a rule that fails is listed in [Result.Void], and the others decide.
// The built-in rules are the files under rules/, lib/ and exclude/, which plain opa runs too.
package policies

//go:generate go run ./internal/reference ../docs/rules.md
