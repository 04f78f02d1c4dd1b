package needs

import (
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
)

func TestNeed(t *testing.T) {
	const library = `package p
		set contains x if { some x in input.list; x.driver }
		set contains 1 if input.a
		flag if input.a
		default fallback := true
		fallback := false if input.a
		chain := 1 if { input.a } else := 2
		object[k] := 1 if some k in input.list
	`
	// The first input is the one that each rule below is or is not skipped for.
	inputs := []string{`{"list": [{}, 1]}`, `{}`, `{"a": {"b": 1}}`, `{"a": false}`, `{"list": [1, {"driver": 1}]}`, `{"list": {"k": {"driver": 1}}}`}
	for body, skipped := range map[string]bool{
		"input.a":                         true,
		"input.a.b == 1":                  true,
		"x := input.list[1]; x.driver":    true,
		"some x in input.list; x.driver":  true,
		"some x in set":                   true,
		"flag":                            true,
		"input.list":                      false,
		"not input.a":                     false,
		"input.a with input.a as 1":       false,
		"flag with input.a as 1":          false,
		"count(set) == 0":                 false,
		"[x | x := input.a] == []":        false,
		"every x in set { input.a; x }":   false,
		"fallback":                        false,
		"chain":                           false,
		"object":                          false,
		"not flag":                        false,
		"x := [y | y := input.a]; x == x": false,
	} {
		compiler := ast.MustCompileModules(map[string]string{"p.rego": library + "deny contains 1 if { " + body + " }"})
		need := Of(compiler, ast.MustParseRef("data.p.deny"))
		for i, text := range inputs {
			input := ast.MustParseTerm(text).Value
			results, err := rego.New(rego.Compiler(compiler), rego.Query("data.p.deny[_]"), rego.ParsedInput(input)).Eval(t.Context())
			if met := need.Met(input); err != nil || len(results) > 0 && !met || i == 0 && met == skipped {
				t.Errorf("%s on %s: met is %v, and evaluation gives %v, %v", body, text, met, results, err)
			}
		}
	}
}
