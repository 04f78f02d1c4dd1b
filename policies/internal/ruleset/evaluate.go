package ruleset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/topokeeper/topokeeper/policies/internal/sandbox"
)

// Answer holds a sorted list of strings for each of a rule's documents, or why the rule is void.
type Answer = sandbox.Outcome[[2][]string]

// Evaluate returns an answer for each rule. The subject names what is judged, so that a rule which is slow for it alone is not suspended for all.
func (s *Set) Evaluate(ctx context.Context, timeout time.Duration, subject string, rules []*Rule, in *ast.Term, now time.Time) []Answer {
	// A well-placed container concerns no built-in rule, and then no goroutine is started.
	var concerned []int
	var breakers []*sandbox.Breaker
	for i, rule := range rules {
		if rule.Concerns(in.Value) {
			concerned, breakers = append(concerned, i), append(breakers, &rule.Breaker)
		}
	}
	outcomes := sandbox.Run(ctx, timeout, subject, breakers, func() sandbox.Worker[[2][]string] {
		// Rules that share a library compute its documents once.
		cache := topdown.NewVirtualCache()
		return func(i int, task *sandbox.Task) ([2][]string, error) {
			return s.answer(rules[concerned[i]], func(query ast.Body) *topdown.Query {
				return topdown.NewQuery(query).WithInput(in).WithTime(now).WithVirtualCache(cache).WithCancel(task)
			})
		}
	})
	answers := make([]Answer, len(rules))
	for i, outcome := range outcomes {
		answers[concerned[i]] = outcome
	}
	return answers
}

func (s *Set) answer(rule *Rule, newQuery func(ast.Body) *topdown.Query) (answer [2][]string, err error) {
	for i, d := range rule.documents {
		var failures []topdown.Error
		if answer[i], err = s.strings(newQuery(d.query).WithBuiltinErrorList(&failures), d.name); err != nil {
			return [2][]string{}, err
		}
		// In Rego a failed call is merely undefined, and built-in rules test values that way. In a user's
		// rule it is more often a slip, so it is reported, unless the rule has already objected.
		objected := len(answer[0])+len(answer[1]) > 0 && !slices.Contains(s.Exclude, rule)
		if len(failures) > 0 && rule.Source != BuiltinSource && !objected {
			return [2][]string{}, &failures[0]
		}
	}
	return answer, nil
}

func (s *Set) strings(query *topdown.Query, name string) (found []string, err error) {
	// The sandbox cancels through the query, which spares OPA a goroutine to watch a context.
	ctx := WithParseLimits(context.Background())
	txn, err := s.Store.NewTransaction(ctx, storage.TransactionParams{})
	if err != nil {
		return nil, err
	}
	defer s.Store.Abort(ctx, txn)
	query = query.WithCompiler(s.Compiler).WithStore(s.Store).WithTransaction(txn).WithMetrics(metrics.NoOp())
	err = query.Iter(ctx, func(result topdown.QueryResult) error {
		elements, err := elementsOf(result[answerVar].Value)
		if err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
		for _, element := range elements {
			found = append(found, messageOf(element))
		}
		return nil
	})
	slices.Sort(found)
	return slices.Compact(found), err
}

func elementsOf(value ast.Value) ([]*ast.Term, error) {
	switch value := value.(type) {
	case ast.Set:
		return value.Slice(), nil
	case *ast.Array:
		var elements []*ast.Term
		value.Foreach(func(t *ast.Term) { elements = append(elements, t) })
		return elements, nil
	case ast.Object:
		// `deny[msg] if ...` makes an object whose keys are the messages.
		if !value.Until(func(_, v *ast.Term) bool { return !v.Equal(ast.InternedTerm(true)) }) {
			return value.Keys(), nil
		}
	}
	return nil, errors.New("must be a set of strings, but is of type " + ast.ValueName(value))
}

// messageOf also takes conftest's other form, an object with the key msg.
func messageOf(t *ast.Term) string {
	if object, ok := t.Value.(ast.Object); ok {
		if msg := object.Get(ast.InternedTerm("msg")); msg != nil {
			t = msg
		}
	}
	if s, ok := t.Value.(ast.String); ok {
		return string(s)
	}
	return t.String()
}
