package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxValues bounds the expansion of YAML aliases.
const maxValues = 200_000

// parser walks the YAML tree itself, so that each error has a line and a remedy. It keeps the first error.
type parser struct {
	name  string
	nodes int
	err   error
}

func oneOf[S ~string](p *parser, n *yaml.Node, what string, allowed ...S) S {
	value := S(p.scalar(n))
	if !slices.Contains(allowed, value) {
		p.fail(n, "unknown %s %q; use %s", what, value, Alternatives(allowed))
	}
	return value
}

// Alternatives joins words as "a, b or c".
func Alternatives[S ~string](words []S) string {
	var b strings.Builder
	for i, word := range words {
		if i == len(words)-1 && i > 0 {
			b.WriteString(" or ")
		} else if i > 0 {
			b.WriteString(", ")
		}
		b.WriteString(string(word))
	}
	return b.String()
}

func (p *parser) fail(n *yaml.Node, format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("%s:%d: %s", p.name, n.Line, fmt.Sprintf(format, args...))
	}
}

func (p *parser) absent(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// content returns the node that n stands for, or an empty one if it is null, wrong, or comes after an error.
func (p *parser) content(n *yaml.Node, kind yaml.Kind, wanted string) *yaml.Node {
	if p.nodes++; p.nodes > maxValues {
		p.fail(n, "more than the limit of %d values, with aliases expanded; list fewer", maxValues)
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Kind != kind && !p.absent(n) {
		p.fail(n, "expected %s", wanted)
	}
	if p.err != nil || p.absent(n) {
		return &yaml.Node{}
	}
	return n
}

func (p *parser) scalar(n *yaml.Node) string {
	return p.content(n, yaml.ScalarNode, "a single value").Value
}

func (p *parser) list(n *yaml.Node, each func(*yaml.Node)) {
	for _, entry := range p.content(n, yaml.SequenceNode, "a list, such as [a, b]").Content {
		each(entry)
	}
}

func (p *parser) mapping(n *yaml.Node, each func(key, value *yaml.Node)) {
	seen := map[string]bool{}
	for pair := range slices.Chunk(p.content(n, yaml.MappingNode, "keys and values, such as {key: value}").Content, 2) {
		key := p.scalar(pair[0])
		if pair[0].ShortTag() == "!!merge" {
			p.fail(pair[0], "merge keys (<<) are not read; write the entries out")
		} else if seen[key] {
			p.fail(pair[0], "key %q appears twice; join the two", key)
		}
		seen[key] = true
		each(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key, Line: pair[0].Line}, pair[1])
	}
}
