package manifest

import (
	"fmt"
	"math"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/topokeeper/topokeeper/internal/jsonsize"
)

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels; look for an alias inside its own anchor", maxDepth)

// valueBytes is what a value counts for against the alias budget, besides its text.
const valueBytes = 32

// converter turns YAML's nodes into the JSON values that kubectl would send.
type converter struct {
	// linesBefore is the number of lines in the file before the document.
	linesBefore int
	aliasBudget int
	// size counts what the current object holds so far.
	size jsonsize.Size
}

func (c *converter) value(n *yaml.Node, depth int, aliased bool) (any, position, error) {
	where := position{line: c.linesBefore + n.Line}
	if depth > maxDepth {
		return nil, where, &lineError{n.Line, errTooDeep.Error()}
	}
	if aliased {
		if c.aliasBudget -= valueBytes + len(n.Value); c.aliasBudget < 0 {
			return nil, where, &lineError{n.Line, fmt.Sprintf(
				"aliases expand past the limit of %d MiB plus %d times the file's size; use fewer, or split the file", aliasBaseBytes>>20, aliasFactor)}
		}
	}
	if n.Kind == yaml.MappingNode || n.Kind == yaml.SequenceNode {
		c.size.Collections++
		if c.size.Values += len(n.Content); n.Kind == yaml.MappingNode {
			c.size.Values -= len(n.Content) / 2 // Keys do not count.
		}
		if err := c.size.Check(); err != nil {
			return nil, where, &lineError{n.Line, fmt.Sprintf("the object %v; make it smaller", err)}
		}
	}
	switch n.Kind {
	case unparsedItem:
		item, err := parseItem(n)
		if err != nil {
			return nil, where, &lineError{n.Line, err.Error()}
		}
		return c.value(item, depth, aliased)
	case yaml.AliasNode:
		return c.value(n.Alias, depth+1, true)
	case yaml.MappingNode:
		fields := make(map[string]any, len(n.Content)/2)
		where.children = make([]position, 0, len(n.Content)/2)
		for pair := range slices.Chunk(n.Content, 2) {
			if err := c.field(fields, &where, pair[0], pair[1], depth, aliased); err != nil {
				return nil, where, err
			}
		}
		// Of repeated keys the last counts, and find takes the first.
		slices.Reverse(where.children)
		return fields, where, nil
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		where.list, where.children = true, make([]position, len(n.Content))
		for i, item := range n.Content {
			var err error
			if items[i], where.children[i], err = c.value(item, depth+1, aliased); err != nil {
				return nil, where, err
			}
		}
		return items, where, nil
	default:
		value, err := scalar(n)
		return value, where, err
	}
}

func (c *converter) field(fields map[string]any, parent *position, keyNode, valueNode *yaml.Node, depth int, aliased bool) error {
	value, where, err := c.value(valueNode, depth+1, aliased)
	if err != nil {
		return err
	}
	if keyNode.Tag == "!!merge" {
		return merge(fields, parent, value, where, keyNode.Line)
	}
	key, _, err := c.value(keyNode, depth+1, aliased)
	if err != nil {
		return err
	}
	switch key := key.(type) {
	case string:
		where.key = key
	case map[string]any, []any, nil:
		return &lineError{keyNode.Line, "a key is not text; " + renderFirst}
	default:
		where.key = fmt.Sprint(key)
	}
	// kubectl lets the last of repeated keys win, and charts rely on it. But these two would hide a whole object.
	if _, repeated := fields[where.key]; repeated && depth == 0 && (where.key == "kind" || where.key == "apiVersion") && !parent.merged {
		return &lineError{keyNode.Line, where.key + " is repeated; put a --- line between objects"}
	}
	where.line = c.linesBefore + keyNode.Line
	fields[where.key], parent.children = value, append(parent.children, where)
	return nil
}

// merge applies the key << as kubectl does: it overrides the keys above it, and in a list the first mapping wins.
func merge(fields map[string]any, parent *position, value any, where position, line int) error {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range slices.Backward(where.children) {
			fields[child.key], parent.children = value[child.key], append(parent.children, child)
		}
		parent.merged = true
		return nil
	case []any:
		for i, item := range slices.Backward(value) {
			if err := merge(fields, parent, item, where.children[i], line); err != nil {
				return err
			}
		}
		return nil
	}
	return &lineError{line, "<< needs a mapping; point its alias at one"}
}

func scalar(n *yaml.Node) (any, error) {
	if n.Style == 0 {
		// kubectl reads YAML 1.1, in which these are booleans too.
		switch n.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	if !slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float", "!!binary"}, n.ShortTag()) {
		return n.Value, nil
	}
	var value any
	if err := n.Decode(&value); err != nil {
		return nil, &lineError{n.Line, fmt.Sprintf("%.40q is not of the type %s; remove the tag", n.Value, n.ShortTag())}
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case float64:
		if math.IsNaN(number) || math.IsInf(number, 0) {
			return nil, &lineError{n.Line, n.Value + " is not a number that JSON can hold; quote it"}
		}
	}
	return value, nil
}
