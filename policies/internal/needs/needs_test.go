package needs

import (
	"fmt"
	"math/rand/v2"
	"strings"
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
		keyed[k] := 1 if some k in input.list
	`
	// The first input is the one that each rule below is or is not skipped for.
	inputs := []string{`{"list": [{}, 1]}`, `{}`, `{"a": {"b": 1}}`, `{"a": false}`, `{"list": [1, {"driver": 1}]}`, `{"list": {"k": {"driver": 1}}}`}
	for body, skipped := range map[string]bool{
		"input.a":                                            true,
		"input.a.b == 1":                                     true,
		"x := input.list[1]; x.driver":                       true,
		"some x in input.list; x.driver":                     true,
		"some x in set":                                      true,
		"flag":                                               true,
		"count(input.list) > 2":                              true,
		"count(input.list) == 1":                             true,
		"n := count(input.list); 3 <= n":                     true,
		"x := input; x.list != input.list":                   true,
		"object.filter(input, input.list) == input":          true,
		"object.filter(input, input.list) != input":          false,
		"count(input.list) > 1":                              false,
		"not count(input.list) > 2":                          false,
		"x := count(input.list) > 2; not x":                  false,
		"count(input.list) > 2 with input.list as [1, 2, 3]": false,
		"some x in input.list; x == 1":                       false,
		"input.list":                                         false,
		"not input.a":                                        false,
		"input.a with input.a as 1":                          false,
		"flag with input.a as 1":                             false,
		"count(set) == 0":                                    false,
		"[x | x := input.a] == []":                           false,
		"every x in set { input.a; x }":                      false,
		"fallback":                                           false,
		"chain":                                              false,
		"keyed":                                              false,
		"not flag":                                           false,
		"x := [y | y := input.a]; x == x":                    false,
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

// For a body of comparisons alone, the need is met exactly when the evaluator finds that the body holds.
func TestComparisonsAgreeWithTheEvaluator(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	value := func() string {
		return pick(`0`, `1`, `1.0`, `2.5`, `"é"`, `""`, `null`, `true`, `false`, `[]`, `[1]`, `[1, 2]`, `{}`, `{"b": 1}`, `{"b": [2]}`)
	}
	side := func() string {
		return pick("input.a", "input.b", "input.a.b", "input.c", "count(input.a)", "count(input.b)", "count(input.a.b)", "1", "2", "true", "null")
	}
	held := 0
	for range 300 {
		var body []string
		for range 1 + random.IntN(2) {
			body = append(body, pick("input.a", "input.b", "input.a.b")+" "+pick("==", "!=", "<", "<=", ">", ">=")+" "+side())
		}
		text := strings.Join(body, "; ")
		compiler := ast.MustCompileModules(map[string]string{"p.rego": "package p\ndeny contains 1 if { " + text + " }"})
		need := Of(compiler, ast.MustParseRef("data.p.deny"))
		for range 10 {
			input := ast.MustParseTerm(fmt.Sprintf(`{"a": %s, "b": %s}`, value(), value())).Value
			results, err := rego.New(rego.Compiler(compiler), rego.Query("data.p.deny[_]"), rego.ParsedInput(input)).Eval(t.Context())
			if met := need.Met(input); err != nil || met != (len(results) > 0) {
				t.Fatalf("%s on %s: met is %v, and evaluation gives %v, %v", text, input, met, results, err)
			}
			held += len(results)
		}
	}
	if held < 300 {
		t.Errorf("only %d of 3000 bodies held, which tests little", held)
	}
}
