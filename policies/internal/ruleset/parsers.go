package ruleset

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/topokeeper/topokeeper/policies/internal/document"
)

// One call of a built-in function cannot be interrupted, and one that parses text can take hundreds of
// times the size of its argument. So those calls are checked first, and fail if they are past a limit.

// maxParsedBytes gives the most text that each family of functions takes, by the start of their names.
var maxParsedBytes = map[string]int{
	"json.unmarshal": 1 << 20, "json.is_valid": 1 << 20, "yaml.unmarshal": 1 << 20, "yaml.is_valid": 1 << 20,
	"io.jwt.decode": 256 << 10, "io.jwt.verify": 256 << 10, "urlquery.decode_object": 256 << 10, "crypto.x509.": 256 << 10, "crypto.parse_": 256 << 10,
	"rego.parse_module": 16 << 10, "graphql.": 16 << 10,
}

// callLimits are those of the JSON and YAML functions.
var callLimits = document.Limits{Marks: 50_000, Values: 100_000, Bytes: 4 << 20}

// largeParse lets one text of more than largeParseBytes be parsed at a time, however many decisions are under way.
var largeParse = make(chan struct{}, 1)

const largeParseBytes = 32 << 10

type parseLimitsKey struct{}

// WithParseLimits returns a context under which the limits hold. OPA's functions are shared
// by the whole process, and other users of OPA in it are left alone.
func WithParseLimits(ctx context.Context) context.Context {
	return context.WithValue(ctx, parseLimitsKey{}, true)
}

func init() {
	for _, builtin := range ast.DefaultBuiltins {
		for prefix, limit := range maxParsedBytes {
			if strings.HasPrefix(builtin.Name, prefix) {
				builtin.CanSkipBctx = false // Otherwise OPA passes no context.
				topdown.RegisterBuiltinFunc(builtin.Name, limited(builtin, limit, topdown.GetBuiltin(builtin.Name)))
			}
		}
	}
}

func limited(builtin *ast.Builtin, limit int, call topdown.BuiltinFunc) topdown.BuiltinFunc {
	return func(b topdown.BuiltinContext, operands []*ast.Term, next func(*ast.Term) error) error {
		if b.Context == nil || b.Context.Value(parseLimitsKey{}) == nil {
			return call(b, operands, next)
		}
		result, err := callWithin(builtin, limit, call, b, operands)
		if err != nil || result == nil {
			return err
		}
		// The rest of the query runs inside next, so the turn at largeParse must be over by now.
		return next(result)
	}
}

func callWithin(builtin *ast.Builtin, limit int, call topdown.BuiltinFunc, b topdown.BuiltinContext, operands []*ast.Term) (result *ast.Term, err error) {
	first, _ := operands[0].Value.(ast.String)
	if len(first) > largeParseBytes {
		largeParse <- struct{}{}
		defer func() { <-largeParse }()
		if b.Cancel != nil && b.Cancel.Cancelled() {
			return nil, errors.New("cancelled")
		}
	}
	for _, operand := range operands[:builtin.Decl.Arity()] {
		argument, _ := operand.Value.(ast.String)
		if len(argument) > limit {
			return nil, fmt.Errorf("the text is %w of %d KiB", document.ErrLimit, limit>>10)
		}
		if err := checkText(builtin.Name, string(argument)); err != nil {
			return nil, err
		}
	}
	err = call(b, operands, func(t *ast.Term) error { result = t; return nil })
	return result, err
}

func checkText(function, source string) error {
	switch family, _, _ := strings.Cut(function, "."); {
	case family == "rego":
		return document.CheckRego(source)
	case family == "yaml" && strings.Contains(source, "*"):
		// Any other error is for OPA's parser to find.
		if _, err := document.YAML(source, callLimits); errors.Is(err, document.ErrLimit) {
			return err
		}
	case family == "yaml", family == "json":
		return document.CheckDensity(source, callLimits)
	}
	return nil
}
