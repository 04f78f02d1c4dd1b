package policies

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/topokeeper/topokeeper/internal/kube"
	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies/internal/term"
)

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
	converted, err := term.Of(&in)
	if err != nil {
		in.Node = given.Node
		return &in, nil, err
	}
	in.Node, err = e.addNode(converted, given.Node)
	return &in, converted, err
}

// preparedNode is the last Node that was evaluated.
type preparedNode struct {
	given, clean *Node
	term         *ast.Term
}

// addNode sets the key node of an input, and returns the node as rules see it.
func (e *Engine) addNode(converted *ast.Term, node *Node) (*Node, error) {
	if node == nil {
		return nil, nil
	}
	prepared := e.node.Load()
	if prepared == nil || prepared.given != node {
		clean := *node
		clean.Annotations = kube.WithoutLastApplied(node.Annotations)
		nodeTerm, err := term.Of(&clean)
		if err != nil {
			return &clean, err
		}
		prepared = &preparedNode{given: node, clean: &clean, term: nodeTerm}
		e.node.Store(prepared)
	}
	if object, ok := converted.Value.(ast.Object); ok {
		object.Insert(ast.InternedTerm("node"), prepared.term)
	}
	return prepared.clean, nil
}
