package document

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"
	"go.yaml.in/yaml/v3"

	"github.com/topokeeper/topokeeper/internal/text"
)

// YAML returns the documents of a text that are not empty, each as OPA would read it.
// OPA goes through JSON, and so copies a value for each of its aliases. Here they share it.
func YAML(source string, limits Limits) ([]*ast.Term, error) {
	if err := CheckDensity(source, limits); err != nil {
		return nil, err
	}
	c := &converter{limits: limits, anchors: map[*yaml.Node]anchored{}}
	var documents []*ast.Term
	for decoder := yaml.NewDecoder(strings.NewReader(source)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, text.ExplainYAML(err, source)
		}
		value, err := c.convert(node.Content[0])
		if err != nil {
			return nil, err
		}
		if _, empty := value.Value.(ast.Null); !empty {
			documents = append(documents, value)
		}
	}
}

type converter struct {
	limits        Limits
	values, bytes int
	anchors       map[*yaml.Node]anchored
}

// anchored is the value of an anchor, and what each alias of it counts for.
type anchored struct {
	value         *ast.Term
	values, bytes int
}

func (c *converter) convert(n *yaml.Node) (value *ast.Term, err error) {
	values, size := c.values, c.bytes
	switch n.Kind {
	case yaml.AliasNode:
		anchor, complete := c.anchors[n.Alias]
		if !complete {
			return nil, fmt.Errorf("line %d: the alias *%s is inside its own anchor", n.Line, n.Value)
		}
		value, c.values, c.bytes = anchor.value, c.values+anchor.values, c.bytes+anchor.bytes
	case yaml.SequenceNode:
		value, err = c.sequence(n)
	case yaml.MappingNode:
		value, err = c.mapping(n)
	default:
		c.bytes += len(n.Value)
		value, err = scalar(n)
	}
	if c.values++; err == nil && (c.values > c.limits.Values || c.bytes > c.limits.Bytes) {
		err = fmt.Errorf("line %d: %w of %d values or %d MiB, with aliases expanded; use fewer aliases", n.Line, ErrLimit, c.limits.Values, c.limits.Bytes>>20)
	}
	if n.Anchor != "" {
		c.anchors[n] = anchored{value, c.values - values, c.bytes - size}
	}
	n.Content = nil // The tree is larger than the result, and can be collected as that grows.
	return value, err
}

func (c *converter) sequence(n *yaml.Node) (_ *ast.Term, err error) {
	elements := make([]*ast.Term, len(n.Content))
	for i, element := range n.Content {
		if elements[i], err = c.convert(element); err != nil {
			return nil, err
		}
		n.Content[i] = nil
	}
	return ast.ArrayTerm(elements...), nil
}

// mapping takes the last of a key that is written twice. What is merged with << never replaces an entry.
func (c *converter) mapping(n *yaml.Node) (*ast.Term, error) {
	entries, merged := map[string]*ast.Term{}, map[string]*ast.Term{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, err := c.convert(pair[0])
		if err != nil {
			return nil, err
		}
		value, err := c.convert(pair[1])
		if err != nil {
			return nil, err
		}
		switch name := key.Value.(type) {
		case ast.String:
			if pair[0].Tag != "!!merge" {
				entries[string(name)] = value
			} else if !merge(merged, value) {
				return nil, fmt.Errorf("line %d: << needs keys and values, or a list of such", pair[0].Line)
			}
		case ast.Number, ast.Boolean:
			entries[name.String()] = value
		default:
			return nil, fmt.Errorf("line %d: a key must be a string, a number or a boolean", pair[0].Line)
		}
	}
	maps.Copy(merged, entries)
	items := make([][2]*ast.Term, 0, len(merged))
	for key, value := range merged {
		items = append(items, ast.Item(ast.StringTerm(key), value))
	}
	return ast.ObjectTerm(items...), nil
}

// merge adds the entries that are not there yet, from an object or a list of objects.
func merge(entries map[string]*ast.Term, from *ast.Term) bool {
	list, ok := from.Value.(*ast.Array)
	if !ok {
		list = ast.NewArray(from)
	}
	for i := range list.Len() {
		object, ok := list.Elem(i).Value.(ast.Object)
		if !ok {
			return false
		}
		object.Foreach(func(key, value *ast.Term) {
			name, _ := key.Value.(ast.String)
			entries[string(name)] = cmp.Or(entries[string(name)], value)
		})
	}
	return true
}

// scalar keeps a date as the string that was written, as OPA does.
func scalar(n *yaml.Node) (*ast.Term, error) {
	if n.Tag == "!!str" || n.Tag == "!!timestamp" && n.Style == 0 {
		return ast.StringTerm(n.Value), nil
	}
	var decoded any
	err := n.Decode(&decoded)
	if i, ok := decoded.(int); ok {
		return ast.InternedTerm(i), nil
	}
	if f, ok := decoded.(float64); ok && (math.IsInf(f, 0) || math.IsNaN(f)) {
		err = fmt.Errorf("JSON has no number %s; put it in quotes", n.Value)
	}
	if err := cmp.Or(err, util.RoundTrip(&decoded)); err != nil {
		return nil, fmt.Errorf("line %d: %w", n.Line, err)
	}
	value, err := ast.InterfaceToValue(decoded)
	return ast.NewTerm(value), err
}
