package manifest

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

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

// Check returns findings in the order of the objects, and is never nil. The Topologies, ResourceSlices and
// DeviceTaintRules among the objects are context for the others. A rule that gives no answer is a problem.
func (c Checker) Check(ctx context.Context, objects []Object) ([]Finding, []Problem) {
	related, problems := c.relate(objects)
	type outcome struct {
		findings []Finding
		problems []Problem
	}
	outcomes := make([]outcome, len(objects))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, object := range objects {
		if ctx.Err() != nil {
			problems = append(problems, object.problem("interrupted before this object"))
			break
		}
		group.Go(func() error {
			outcomes[i].findings, outcomes[i].problems = c.check(ctx, object, related)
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

// relations is what is looked up for each object.
type relations struct {
	topologies *policies.Topologies
	inventory  *policies.Inventory
	// old is keyed by identities without their namespace, and then by namespace.
	old map[identity]map[string]map[string]any
}

func (c Checker) relate(objects []Object) (relations, []Problem) {
	r := relations{inventory: policies.NewInventory(c.NUMAAttributes), old: map[identity]map[string]map[string]any{}}
	var problems []Problem
	var values []map[string]any
	for _, object := range objects {
		values = append(values, object.Value)
		if err := r.inventory.Add(object.Value); err != nil {
			problems = append(problems, object.problem(err.Error()))
		}
	}
	r.topologies = policies.NewTopologies(values)
	for _, object := range c.Old {
		if id, namespace := object.identity(); id.name != "" {
			if r.old[id] == nil {
				r.old[id] = map[string]map[string]any{}
			}
			r.old[id][namespace] = object.Value
		}
	}
	return r, problems
}

// oldOf lets a manifest without a namespace match what kubectl printed, which has one.
func (r relations) oldOf(object Object) (map[string]any, error) {
	id, namespace := object.identity()
	candidates := r.old[id]
	if old, ok := candidates[namespace]; ok {
		return old, nil
	}
	if namespace != "" {
		return candidates[""], nil
	}
	if len(candidates) > 1 {
		return nil, fmt.Errorf("%s %s is in several namespaces among the old objects; set its namespace", id.kind, id.name)
	}
	for _, old := range candidates {
		return old, nil
	}
	return nil, nil
}

func (c Checker) input(object Object, r relations) (*policies.Input, error) {
	old, err := r.oldOf(object)
	if err != nil {
		return nil, err
	}
	allocations, err := policies.Allocations(object.Value)
	if err != nil {
		return nil, err
	}
	in := c.Cluster.Input(policies.AtCLI, object.Value, old)
	in.Context = &policies.Context{Topologies: r.topologies.For(in.PodSets)}
	for _, allocation := range allocations {
		// With no machine at hand, a zone is named after the kernel's number.
		zoneName := func(kernelID int) (string, bool) { return fmt.Sprintf("node-%d", kernelID), true }
		in.Context.Devices = append(in.Context.Devices, r.inventory.Describe(allocation, zoneName))
	}
	return in, nil
}

func (c Checker) check(ctx context.Context, object Object, r relations) (findings []Finding, problems []Problem) {
	in, err := c.input(object, r)
	if err != nil {
		return nil, []Problem{object.problem(err.Error())}
	}
	problems = object.misshapen(in.PodSets)
	result := c.Engine.Review(ctx, in).Result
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
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return findings, problems
}

// misshapen reports a pod set's annotations that are written as a list, in which no rule would see them.
func (o Object) misshapen(sets []policies.PodSet) (problems []Problem) {
	for _, set := range sets {
		path := strings.TrimPrefix(set.Path+".metadata.annotations", ".")
		if where := o.where.find(path); where.key == "annotations" && where.list {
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
