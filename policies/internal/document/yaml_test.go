package document

import (
	"fmt"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"
)

func TestYAMLReadsAsOPADoes(t *testing.T) {
	sources := []string{
		"a: &a {x: 1, y: [2]}\nb: *a\nc: {<<: *a, x: 3}\nd: {x: 3, <<: *a}\ne: {<<: [{x: 4}, *a]}\nf: {'<<': 1}",
		"a: |\n  yes\nb: >\n  1\nc: '1'\nd: \"no\"\ne:\nf: 1\nf: 2", "{1: a, on: b, 1.5: c}",
		"[!!str 1, !!int '2', !!float 3, !!binary aGk=, !!null '', !!bool 'true', !other 5]",
	}
	for value := range strings.FieldsSeq(`yes No ON off y N tRue True ~ null NULL nULL 0 -0 +1 007 089 0o17 0x1F 0b11 1_000 1.0 1.50 .5 -.5 1. 1e3 1E-3 1e400
		12345678901234567890 123456789012345678901 2026-03-01 2026-03-01T09:00:00Z 1:30 10.0.0.1 4Gi 0000:3b:00.0 -x . 1-3 << = 0xZ -0x10 +_1`) {
		sources = append(sources, "a: "+value)
	}
	for _, source := range sources {
		var want any
		if err := util.Unmarshal([]byte(source), &want); err != nil {
			t.Fatalf("%q: %v", source, err)
		}
		got, err := YAML(source, FileLimits)
		if err != nil || got[0].String() != ast.MustInterfaceToValue(want).String() {
			t.Errorf("%q gave %v, %v; OPA reads %v", source, got, err, want)
		}
	}
}

func TestYAMLRefuses(t *testing.T) {
	doubling := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		doubling += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for source, want := range map[string]string{
		"a: &a [*a]": "inside its own anchor",
		"{[a]: b}":   "a key must be",
		"a: {<<: 1}": "<< needs",
		"a: .inf":    "line 1:",
		"a:\n\tb: 1": "line 2 is indented with a tab",
		doubling:     "limit of 2000000 values",
		"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]": "64 MiB, with aliases expanded",
		"[" + strings.Repeat("1,", FileLimits.Marks) + "]":                                     "limit of 550000 entries",
	} {
		if _, err := YAML(source, FileLimits); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want an error with %q", source, err, want)
		}
	}
}
