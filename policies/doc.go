// Package policies holds the Rego library, the engine that runs it, and the log of its decisions.
//
// An [Engine] answers within its timeout whatever a rule does, so [Engine.Decide]
// returns no error: a rule that fails is listed in [Result.Void], and the others decide.
// The built-in rules are the files under rules/, lib/ and exclude/, which plain opa runs too.
package policies

//go:generate go run ./internal/reference ../docs/rules.md
