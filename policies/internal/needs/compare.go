package needs

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// operand works out a value from the input alone. It returns nil where Rego has undefined.
type operand func(input ast.Value) *ast.Term

// operands holds the variables of one body whose values follow from the input.
type operands map[ast.Var]operand

// cheap are the built-ins that are called here. They are pure, and take no longer than reading their arguments.
var cheap = []*ast.Builtin{ast.Count, ast.ObjectFilter, ast.Equal, ast.NotEqual, ast.GreaterThan, ast.GreaterThanEq, ast.LessThan, ast.LessThanEq}

func newOperands() operands {
	return operands{inputVar: ast.NewTerm}
}

// condition returns what has to be defined and not false for expr to hold, or nil if it cannot tell.
// An expression that only gives a variable its value adds that to known.
func (known operands) condition(expr *ast.Expr) operand {
	if !expr.IsCall() || !binding(expr) {
		return nil
	}
	terms := expr.Operands()
	if expr.IsEquality() {
		left, right := known.of(terms[0]), known.of(terms[1])
		if left != nil && right != nil {
			return call(ast.Equal, left, right)
		}
		known.bind(terms[0], right)
		known.bind(terms[1], left)
		return nil
	}
	i := slices.IndexFunc(cheap, func(b *ast.Builtin) bool { return expr.Operator().Equal(b.Ref()) })
	if i < 0 {
		return nil
	}
	arguments := make([]operand, cheap[i].Decl.Arity())
	for j := range arguments {
		if arguments[j] = known.of(terms[j]); arguments[j] == nil {
			return nil
		}
	}
	result := call(cheap[i], arguments...)
	if len(terms) == len(arguments) {
		return result
	}
	known.bind(terms[len(arguments)], result)
	return nil
}

func (known operands) bind(t *ast.Term, value operand) {
	if name, ok := t.Value.(ast.Var); ok && value != nil {
		known[name] = value
	}
}

// of returns nil for a term that takes more than the input to work out.
func (known operands) of(t *ast.Term) operand {
	switch value := t.Value.(type) {
	case ast.Null, ast.Boolean, ast.Number, ast.String:
		return func(ast.Value) *ast.Term { return t }
	case ast.Var:
		return known[value]
	case ast.Ref:
		head, keys := known.of(value[0]), extend(nil, value[1:])
		if head == nil || slices.Contains(keys, nil) {
			return nil
		}
		return func(input ast.Value) *ast.Term { return lookUp(head(input), keys) }
	}
	return nil
}

func lookUp(t *ast.Term, keys []*ast.Term) *ast.Term {
	for _, key := range keys {
		if t == nil {
			break
		}
		t = t.Get(key)
	}
	return t
}

// call uses OPA's own function, so that the result is the evaluator's.
func call(builtin *ast.Builtin, arguments ...operand) operand {
	function := topdown.GetBuiltin(builtin.Name)
	return func(input ast.Value) (result *ast.Term) {
		terms := make([]*ast.Term, len(arguments))
		for i, argument := range arguments {
			if terms[i] = argument(input); terms[i] == nil {
				return nil
			}
		}
		// In Rego a call that fails is undefined.
		_ = function(topdown.BuiltinContext{}, terms, func(t *ast.Term) error {
			result = t
			return nil
		})
		return result
	}
}
