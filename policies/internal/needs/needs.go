// Package needs works out which input a set of Rego rules cannot do without.
//
// Most rules concern few containers: those with a TAS request, or with CPUs in two zones. Seeing
// that the input is no such thing is far cheaper than having the evaluator find out. The analysis is
// one-sided: what it does not understand needs nothing, and is evaluated.
package needs

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Need is a condition on the input. The zero value is always met.
type Need struct {
	// path must be defined. A nil element stands for any key or index.
	path []*ast.Term
	// holds, if set, must be defined and not false.
	holds    operand
	all, any []Need
}

const inputVar = ast.Var("input")

// Met says whether the rules might yield something for this input.
func (n *Need) Met(input ast.Value) bool {
	if n.holds != nil {
		result := n.holds(input)
		return result != nil && result.Value != ast.Boolean(false)
	}
	for i := range n.all {
		if !n.all[i].Met(input) {
			return false
		}
	}
	for i := range n.any {
		if n.any[i].Met(input) {
			return true
		}
	}
	return len(n.any) == 0 && defined(input, n.path)
}

func defined(value ast.Value, path []*ast.Term) bool {
	if len(path) == 0 {
		return true
	}
	switch value := value.(type) {
	case ast.Object:
		if path[0] != nil {
			child := value.Get(path[0])
			return child != nil && defined(child.Value, path[1:])
		}
		return value.Until(func(_, child *ast.Term) bool { return defined(child.Value, path[1:]) })
	case *ast.Array:
		return path[0] == nil && value.Until(func(child *ast.Term) bool { return defined(child.Value, path[1:]) })
	default:
		// Input is JSON, which has no sets.
		return false
	}
}

// Of returns what is needed for any body of the compiled document at ref to hold.
func Of(compiler *ast.Compiler, ref ast.Ref) Need {
	return ofRules(compiler, compiler.GetRulesWithPrefix(ref))
}

func ofRules(compiler *ast.Compiler, rules []*ast.Rule) (need Need) {
	for _, rule := range rules {
		if rule.Default || rule.Else != nil {
			return Need{}
		}
		need.any = append(need.any, ofBody(compiler, rule.Body))
	}
	return need
}

func ofBody(compiler *ast.Compiler, body ast.Body) (need Need) {
	// paths says which variables stand for a part of the input.
	paths := map[ast.Var][]*ast.Term{inputVar: nil}
	known := newOperands()
	for _, expr := range body {
		if holds := known.condition(expr); holds != nil {
			need.all = append(need.all, Need{holds: holds})
		}
		terms := mustBeDefined(expr)
		for i, t := range terms {
			ref, ok := t.Value.(ast.Ref)
			if !ok {
				continue
			}
			head, _ := ref[0].Value.(ast.Var)
			if prefix, ok := paths[head]; ok {
				path := extend(prefix, ref[1:])
				need.all = append(need.all, Need{path: path})
				if other, ok := terms[len(terms)-1-i].Value.(ast.Var); ok {
					paths[other] = path
				}
			} else if ref.HasPrefix(ast.DefaultRootRef) {
				need.all = append(need.all, ofDocument(compiler, ref))
			}
		}
	}
	return need
}

// binding says that the body fails unless expr holds for the input as given.
func binding(expr *ast.Expr) bool { return !expr.Negated && len(expr.With) == 0 }

// mustBeDefined returns the term of a bare expression, or the two sides of a unification.
func mustBeDefined(expr *ast.Expr) []*ast.Term {
	if !binding(expr) {
		return nil
	}
	if t, ok := expr.Terms.(*ast.Term); ok {
		return []*ast.Term{t}
	}
	if expr.IsEquality() {
		return expr.Operands()
	}
	return nil
}

func extend(prefix []*ast.Term, ref ast.Ref) []*ast.Term {
	path := slices.Clone(prefix)
	for _, t := range ref {
		if _, ok := t.Value.(ast.String); !ok {
			t = nil
		}
		path = append(path, t)
	}
	return path
}

func ofDocument(compiler *ast.Compiler, ref ast.Ref) Need {
	rules := compiler.GetRulesForVirtualDocument(ref.ConstantPrefix())
	for _, rule := range rules {
		// A set is defined even when it is empty, though its members are not.
		whole := len(ref) == len(rule.Module.Package.Path)+1
		if len(rule.Head.Ref()) > 1 || whole && rule.Head.RuleKind() == ast.MultiValue {
			return Need{}
		}
	}
	return ofRules(compiler, rules)
}
