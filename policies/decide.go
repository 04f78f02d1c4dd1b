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
	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies/internal/term"
)

// The limits on what one rule adds to a decision, which is logged and shown in Events.
const (
	maxRuleMessages = 100
	maxMessageBytes = 2048
)

// Request is one input for [Engine.Judge], and how to judge it. Only Input is required.
type Request struct {
	Input *Input
	// Time is the decision's time, which time.now_ns gives a rule. The default is now.
	Time time.Time
	// Only chooses by id the rules to evaluate. The default is all that run at Input.At.
	Only func(rule string) bool
	// Findings are the caller's own, such as the guard's refusals. They join those of the rules.
	Findings []Finding
	// DryRun lowers every finding's action to dryrun.
	DryRun bool
	// Trial marks a what-if question: it is not counted in the metrics, and a void rule is not logged.
	Trial bool
}

// Decide runs the rules of in.At, and returns by the timeout or the end of ctx. It does not change in:
// the decision holds a copy, with the TAS fields filled in. It is safe for concurrent use.
func (e *Engine) Decide(ctx context.Context, in *Input) Decision {
	return e.DecideAt(ctx, in, time.Now())
}

// DecideAt is [Engine.Decide] with now as the decision's time, which is what time.now_ns gives a rule.
func (e *Engine) DecideAt(ctx context.Context, in *Input, now time.Time) Decision {
	return e.decide(ctx, Request{Input: in, Time: now}, false)
}

// Review is [Engine.Decide], except that in an update it leaves out what the old object violated already.
// Otherwise a bad object could not even lose its finalizers or scheduling gates.
func (e *Engine) Review(ctx context.Context, in *Input) Decision {
	return e.Judge(ctx, Request{Input: in})
}

// ReviewAt is to [Engine.Review] as [Engine.DecideAt] is to [Engine.Decide].
func (e *Engine) ReviewAt(ctx context.Context, in *Input, now time.Time) Decision {
	return e.Judge(ctx, Request{Input: in, Time: now})
}

// Judge is [Engine.Review] with the choices of a [Request].
func (e *Engine) Judge(ctx context.Context, r Request) Decision {
	return e.decide(ctx, r, r.Input.OldObject != nil)
}

func (e *Engine) decide(ctx context.Context, r Request, update bool) Decision {
	start := time.Now()
	r.Time = cmp.Or(r.Time, start)
	d := e.evaluate(ctx, r)
	if update && len(d.Result.Findings) > 0 {
		e.dropExistingFindings(ctx, r, &d.Result)
	}
	if !r.Trial {
		e.metrics.decided(r.Input.At, d.Result, time.Since(start))
	}
	return d
}

// dropExistingFindings removes the findings that the old object would get if it were created.
func (e *Engine) dropExistingFindings(ctx context.Context, r Request, result *Result) {
	in := r.Input
	old := Cluster{Version: in.KubernetesVersion, Gates: in.Gates}.Input(in.At, in.OldObject, nil)
	if in.Context != nil {
		// The devices are the new object's.
		old.Context = &Context{Topologies: in.Context.Topologies}
	}
	r.Input, r.Findings = old, nil
	before := e.evaluate(ctx, r).Result
	result.Keep(func(f Finding) bool {
		void := slices.ContainsFunc(result.Void, func(v Void) bool { return v.Rule == f.Rule })
		return void || !slices.Contains(before.Findings, f)
	})
}

// evaluate runs the rules once, and gives each message its action.
func (e *Engine) evaluate(ctx context.Context, r Request) Decision {
	start := time.Now()
	set := e.current.Load().set
	rules := set.at[r.Input.At]
	if r.Only != nil {
		rules = slices.DeleteFunc(slices.Clone(rules), func(rule *compiledRule) bool { return !r.Only(rule.ID) })
	}
	in, input, err := e.prepare(r.Input)
	var answers []ruleAnswer
	if err != nil {
		answers = slices.Repeat([]ruleAnswer{{Err: err}}, len(rules))
	} else {
		answers = set.evaluate(ctx, e.options.Timeout-time.Since(start), rules, input, r.Time)
	}

	result := Result{DryRun: r.DryRun}
	for i, answer := range answers {
		rule := rules[i]
		if answer.Err != nil {
			reason := clipMessage(answer.Err.Error())
			result.Void = append(result.Void, Void{Rule: rule.ID, Reason: reason})
			if !r.Trial {
				e.noteVoid(rule, answer.Err)
			}
			if set.settings.denyOnError {
				result.Findings = append(result.Findings, Finding{Rule: rule.ID, Action: rule.At[in.At], Message: "the rule gave no answer and onError is deny: " + reason})
			}
			continue
		}
		for j, document := range rule.documents {
			result.Findings = appendMessages(result.Findings, rule.ID, document.actions[in.At], answer.Value[j])
		}
	}
	for i, finding := range result.Findings {
		if finding.Action == Deny && e.exempt(set, in) {
			result.Findings[i].Action = Warn
		}
	}
	result.Findings = append(result.Findings, r.Findings...)
	if r.DryRun {
		for i := range result.Findings {
			result.Findings[i].Action = DryRun
		}
	}
	result.Keep(func(Finding) bool { return true })
	slices.SortStableFunc(result.Findings, func(a, b Finding) int { return cmp.Compare(a.Rule, b.Rule) })
	slices.SortFunc(result.Void, func(a, b Void) int { return cmp.Compare(a.Rule, b.Rule) })
	return Decision{ID: uuid.NewString(), Time: r.Time, Revision: set.revision, Input: in, Result: result}
}

func appendMessages(findings []Finding, rule string, action Action, messages []string) []Finding {
	for i, message := range messages {
		if i == maxRuleMessages {
			return append(findings, Finding{Rule: rule, Action: action, Message: fmt.Sprintf("and %d more", len(messages)-i)})
		}
		findings = append(findings, Finding{Rule: rule, Action: action, Message: clipMessage(message)})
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
		pod.Annotations, pod.TAS = kube.WithoutLastApplied(pod.Annotations), objects.DecodeTAS(pod.Annotations)
		in.Pod = &pod
	}
	in.PodSets = slices.Clone(in.PodSets)
	for i := range in.PodSets {
		podSet := &in.PodSets[i]
		podSet.Annotations, podSet.TAS = kube.WithoutLastApplied(podSet.Annotations), objects.DecodeTAS(podSet.Annotations)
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
