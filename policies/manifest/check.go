package manifest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies"
)

// Finding is one message of one rule about one object.
type Finding struct {
	File string `json:"file"`
	// Line is that of the field that the message starts with, or else of the object.
	Line      int             `json:"line"`
	Kind      string          `json:"kind"`
	Namespace string          `json:"namespace"`
	Name      string          `json:"name"`
	Rule      string          `json:"rule"`
	Action    policies.Action `json:"action"`
	Message   string          `json:"message"`
}

// Checker runs rules on objects.
type Checker struct {
	Engine  *policies.Engine
	Cluster policies.Cluster
	// Old holds the objects as they are now. An object that is among them is judged as an update.
	Old []Object
	// NUMAAttributes are as for [policies.NewInventory].
	NUMAAttributes []string
}

// Check returns findings in the order of the objects, and is never nil. The Topologies, training runtimes,
// ResourceSlices and DeviceTaintRules among the objects are context for the others. A rule that gives no answer is a problem.
func (c Checker) Check(ctx context.Context, all []Object) ([]Finding, []Problem) {
	related, problems := c.relate(all)
	type outcome struct {
		findings []Finding
		problems []Problem
	}
	outcomes := make([]outcome, len(all))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, object := range all {
		if ctx.Err() != nil {
			problems = append(problems, object.problem("interrupted before this object"))
			break
		}
		group.Go(func() error {
			outcomes[i].findings, outcomes[i].problems = c.check(ctx, object.whole(), related)
			return nil
		})
	}
	_ = group.Wait() // Nothing fails.
	findings := []Finding{}
	for _, o := range outcomes {
		findings, problems = append(findings, o.findings...), append(problems, o.problems...)
	}
	return findings, problems
}

// check judges an object, and then those that it wraps. Its pod sets include theirs, so what it reports is not repeated.
func (c Checker) check(ctx context.Context, object Object, r relations) ([]Finding, []Problem) {
	findings, problems := c.judge(ctx, object, r, nil)
	type said struct {
		rule, message string
		line          int
	}
	reported := map[said]bool{}
	for _, f := range findings {
		reported[said{rule: f.Rule, line: f.Line}], reported[said{rule: f.Rule, message: f.Message}] = true, true
	}
	wrapped := objects.Wrapped(object.Value)
	for _, path := range slices.Sorted(maps.Keys(wrapped)) {
		inner := Object{File: object.File, Value: wrapped[path], where: object.where.find(path)}
		// The wrapper names the queue.
		more, unchecked := c.judge(ctx, inner, r, func(rule string) bool { return rule != "tas-no-queue" })
		findings = append(findings, slices.DeleteFunc(more, func(f Finding) bool {
			return reported[said{rule: f.Rule, line: f.Line}] || reported[said{rule: f.Rule, message: f.Message}]
		})...)
		problems = append(problems, unchecked...)
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return findings, problems
}

func (c Checker) judge(ctx context.Context, object Object, r relations, only func(rule string) bool) (findings []Finding, problems []Problem) {
	in, err := r.input(c.Cluster, object)
	if err != nil {
		return nil, []Problem{object.problem(err.Error())}
	}
	problems = object.misshapen(in.PodSets)
	result := c.Engine.Judge(ctx, policies.Request{Input: in, Only: only}).Result
	for _, void := range result.Void {
		problems = append(problems, object.problem(fmt.Sprintf("rule %s gave no answer: %s", void.Rule, void.Reason)))
	}
	id, namespace := object.identity()
	for _, f := range result.Findings {
		path, _, _ := strings.Cut(f.Message, ": ")
		findings = append(findings, Finding{
			File: object.File, Line: object.where.find(path).line,
			Kind: id.kind, Namespace: namespace, Name: cmp.Or(id.name, object.metadata("generateName")),
			Rule: f.Rule, Action: f.Action, Message: f.Message,
		})
	}
	return findings, problems
}

// misshapen reports a pod set's annotations that are written as a list, in which no rule would see them.
func (o Object) misshapen(sets []policies.PodSet) (problems []Problem) {
	for _, set := range sets {
		path := strings.TrimPrefix(set.Path+".metadata.annotations", ".")
		if where := o.where.find(path); where.key == "annotations" && where.list && set.WrappedPath == "" {
			problems = append(problems, Problem{o.File, where.line, path + " is a list; write key: value lines, without hyphens"})
		}
	}
	return problems
}

type identity struct{ group, kind, name string }

func (o Object) identity() (id identity, namespace string) {
	apiVersion, _ := o.Value["apiVersion"].(string)
	id.group = apiVersion[:strings.LastIndex(apiVersion, "/")+1]
	id.kind, _ = o.Value["kind"].(string)
	id.name = o.metadata("name")
	return id, o.metadata("namespace")
}

func (o Object) metadata(field string) string {
	metadata, _ := o.Value["metadata"].(map[string]any)
	value, _ := metadata[field].(string)
	return value
}

func (o Object) problem(cause string) Problem { return Problem{o.File, o.where.line, cause} }
