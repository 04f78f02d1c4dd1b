package policies

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies/internal/term"
)

// The limits on what one rule adds to a decision, which is logged and shown in Events.
const (
	maxRuleMessages = 100
	maxMessageBytes = 2048
)

// Decide runs the rules of in.At, and returns by the timeout or the end of ctx. It does not change in:
// the decision holds a copy, with the TAS fields filled in. It is safe for concurrent use.
func (e *Engine) Decide(ctx context.Context, in *Input) Decision {
	return e.DecideAt(ctx, in, time.Now())
}

// DecideAt is [Engine.Decide] with now as the decision's time, which is what time.now_ns gives a rule.
func (e *Engine) DecideAt(ctx context.Context, in *Input, now time.Time) Decision {
	start := time.Now()
	decision := e.judge(ctx, in, now)
	e.metrics.decided(in.At, decision.Result, time.Since(start))
	return decision
}

// judge decides without counting the decision.
func (e *Engine) judge(ctx context.Context, in *Input, now time.Time) Decision {
	start := time.Now()
	set := e.current.Load().set
	rules := set.at[in.At]
	in, input, err := e.prepare(in)
	var answers []ruleAnswer
	if err != nil {
		answers = slices.Repeat([]ruleAnswer{{Err: err}}, len(rules))
	} else {
		answers = set.evaluate(ctx, e.options.Timeout-time.Since(start), rules, input, now)
	}

	result := Result{Action: Allow}
	for i, answer := range answers {
		rule := rules[i]
		if answer.Err != nil {
			reason := clipMessage(answer.Err.Error())
			result.Void = append(result.Void, Void{Rule: rule.ID, Reason: reason})
			e.noteVoid(rule, answer.Err)
			if set.settings.denyOnError {
				result.Findings = append(result.Findings, Finding{rule.ID, rule.At[in.At], "the rule gave no answer and onError is deny: " + reason})
			}
			continue
		}
		for j, document := range rule.documents {
			result.Findings = appendMessages(result.Findings, rule.ID, document.actions[in.At], answer.Value[j])
		}
	}
	for i := range result.Findings {
		finding := &result.Findings[i]
		if finding.Action == Deny && e.exempt(set, in) {
			finding.Action = Warn
		}
		if slices.Index(ruleActions, finding.Action) > slices.Index(ruleActions, result.Action) {
			result.Action = finding.Action
		}
	}
	slices.SortStableFunc(result.Findings, func(a, b Finding) int { return cmp.Compare(a.Rule, b.Rule) })
	slices.SortFunc(result.Void, func(a, b Void) int { return cmp.Compare(a.Rule, b.Rule) })
	return Decision{ID: uuid.NewString(), Time: now, Revision: set.revision, Input: in, Result: result}
}

func appendMessages(findings []Finding, rule string, action Action, messages []string) []Finding {
	for i, message := range messages {
		if i == maxRuleMessages {
			return append(findings, Finding{rule, action, fmt.Sprintf("and %d more", len(messages)-i)})
		}
		findings = append(findings, Finding{rule, action, clipMessage(message)})
	}
	return findings
}

func clipMessage(message string) string {
	if len(message) <= maxMessageBytes {
		return message
	}
	return text.Clip(message, maxMessageBytes) + "..."
}

// exempt goes by the namespace alone, which a pod's author cannot choose freely. A manifest
// in CI is never exempt, as denying it stops nothing that a cluster needs.
func (e *Engine) exempt(set *policySet, in *Input) bool {
	var namespace string
	if in.Pod != nil {
		namespace = in.Pod.Namespace
	} else if metadata, ok := in.Object["metadata"].(map[string]any); ok {
		namespace, _ = metadata["namespace"].(string)
	}
	patterns := set.settings.exemptNamespaces
	if patterns == nil {
		patterns = []string{"kube-system", e.options.Namespace}
	}
	return in.At != AtCLI && namespace != "" && slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, namespace) // The pattern was checked when it was loaded.
		return matched
	})
}

// prepare returns a completed copy of in, and the same for Rego.
func (e *Engine) prepare(given *Input) (*Input, *ast.Term, error) {
	in := *given
	if in.Pod != nil {
		pod := *in.Pod
		pod.Annotations, pod.TAS = kube.WithoutLastApplied(pod.Annotations), decodeTAS(pod.Annotations)
		in.Pod = &pod
	}
	in.PodSets = slices.Clone(in.PodSets)
	for i := range in.PodSets {
		podSet := &in.PodSets[i]
		podSet.Annotations, podSet.TAS = kube.WithoutLastApplied(podSet.Annotations), decodeTAS(podSet.Annotations)
	}
	in.Node = nil
	input, err := term.Of(&in)
	if err != nil {
		in.Node = given.Node
		return &in, nil, err
	}
	in.Node, err = e.addNode(input, given.Node)
	return &in, input, err
}

// preparedNode is the last Node that was evaluated.
type preparedNode struct {
	given, clean *Node
	term         *ast.Term
}

// addNode sets the key node of input, and returns the node as rules see it.
func (e *Engine) addNode(input *ast.Term, node *Node) (*Node, error) {
	if node == nil {
		return nil, nil
	}
	prepared := e.node.Load()
	if prepared == nil || prepared.given != node {
		clean := *node
		clean.Annotations = kube.WithoutLastApplied(node.Annotations)
		converted, err := term.Of(&clean)
		if err != nil {
			return &clean, err
		}
		prepared = &preparedNode{given: node, clean: &clean, term: converted}
		e.node.Store(prepared)
	}
	if object, ok := input.Value.(ast.Object); ok {
		object.Insert(ast.InternedTerm("node"), prepared.term)
	}
	return prepared.clean, nil
}
