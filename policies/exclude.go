package policies

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies/internal/term"
)

// minExcludeTimeout is longer than a decision's, as the input holds every pod and no container waits.
const minExcludeTimeout = time.Second

// Exclude says what to leave out of the published object. A set whose rules
// fail keeps its last value, which comes with the error. The lists are never nil.
func (e *Engine) Exclude(ctx context.Context, in *ExcludeInput) (Exclusions, error) {
	set := e.current.Load().set
	e.excluding.Lock()
	defer e.excluding.Unlock()
	answers, err := e.evaluateExclusions(ctx, set, in)
	if err == nil {
		last := e.excluded
		e.excluded = map[string][]string{}
		for i, answer := range answers {
			rule := set.exclude[i]
			name := rule.documents[0].name
			e.excluded[name] = answer.Value[0]
			if answer.Err != nil {
				e.excluded[name] = last[name]
				e.noteVoid(rule, answer.Err)
				err = errors.Join(err, fmt.Errorf("topokeeper.exclude.%s: %w", name, answer.Err))
			}
		}
	}
	return Exclusions{
		Resources: append([]string{}, e.excluded["resources"]...),
		Pods:      append([]string{}, e.excluded["pods"]...),
	}, err
}

func (e *Engine) evaluateExclusions(ctx context.Context, set *policySet, in *ExcludeInput) ([]ruleAnswer, error) {
	if len(set.exclude) == 0 {
		return nil, nil
	}
	rest := ExcludeInput{Resources: append([]string{}, in.Resources...), Pods: []Pod{}}
	if set.readsPods {
		rest.Pods = append(rest.Pods, in.Pods...)
		for i := range rest.Pods {
			rest.Pods[i].TAS = objects.DecodeTAS(rest.Pods[i].Annotations)
		}
	}
	input, err := term.Of(&rest)
	if err != nil {
		return nil, err
	}
	if _, err := e.addNode(input, in.Node); err != nil {
		return nil, err
	}
	return set.evaluate(ctx, max(e.options.Timeout, minExcludeTimeout), set.exclude, input, time.Now()), nil
}

func checkExcludePackage(modules []*ast.Module) error {
	users := slices.DeleteFunc(slices.Clone(modules), func(m *ast.Module) bool { return isBuiltinModule(m) || len(m.Rules) == 0 })
	sets := definitions(users, "resources", "pods")
	if len(users) > 0 && len(sets) == 0 {
		return errorAt(users[0].Package.Location, "package topokeeper.exclude has neither resources nor pods; write `resources contains name if { ... }`")
	}
	return checkSets(sets)
}

func (s *policySet) arrangeExclusions() {
	for _, name := range []string{"resources", "pods"} {
		rules := s.compiler.GetRulesWithPrefix(excludeRef.Append(ast.StringTerm(name)))
		if len(rules) == 0 {
			continue
		}
		s.exclude = append(s.exclude, &compiledRule{Rule: Rule{ID: "exclude." + name}, documents: []ruleDocument{newRuleDocument(excludeRef, name)}})
		seen := map[*ast.Rule]bool{}
		s.readsPods = s.readsPods || name == "pods" || slices.ContainsFunc(rules, func(r *ast.Rule) bool { return s.mayReadPods(r, seen) })
	}
}

// mayReadPods says whether the rule, or one that it uses, refers to more of the input than its node and resources.
func (s *policySet) mayReadPods(rule *ast.Rule, seen map[*ast.Rule]bool) (reads bool) {
	if seen[rule] {
		return false
	}
	seen[rule] = true
	ast.WalkRefs(rule, func(ref ast.Ref) bool {
		if ref.HasPrefix(ast.InputRootRef) {
			reads = reads || len(ref) == 1 || !ref[1].Equal(ast.InternedTerm("node")) && !ref[1].Equal(ast.InternedTerm("resources"))
		}
		return reads
	})
	for dependency := range s.compiler.Graph.Dependencies(rule) {
		if other, ok := dependency.(*ast.Rule); ok && !reads {
			reads = s.mayReadPods(other, seen)
		}
	}
	return reads
}
