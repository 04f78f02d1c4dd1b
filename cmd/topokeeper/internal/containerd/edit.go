package containerd

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// document is a TOML text that is changed in place, so that comments and layout stay.
//
// An edit is made by trying each spot where it could go. The one kept is the first
// whose text decodes to exactly the old values with that one change.
type document struct {
	text   []byte
	values map[string]any
}

func decode(text []byte) (map[string]any, error) {
	values := map[string]any{}
	return values, toml.Unmarshal(text, &values)
}

func lookup(values map[string]any, path ...string) any {
	var value any = values
	for _, key := range path {
		table, _ := value.(map[string]any)
		value = table[key]
	}
	return value
}

// splice replaces the bytes from start to end.
type splice struct {
	start, end int
	with       string
}

func (d *document) apply(path []string, candidates []splice) error {
	for _, c := range candidates {
		text := slices.Concat(d.text[:c.start], []byte(c.with), d.text[c.end:])
		if values, err := decode(text); err == nil && reflect.DeepEqual(values, d.values) {
			d.text = text
			return nil
		}
	}
	return fmt.Errorf("cannot change %s and leave the rest as it is; edit it by hand", dotted(path))
}

// setFalse makes the value at path false, and creates its table if need be.
func (d *document) setFalse(path ...string) error {
	if lookup(d.values, path...) == false {
		return nil
	}
	tablePath, key := path[:len(path)-1], path[len(path)-1]
	table := d.values
	for i, name := range tablePath {
		if table[name] == nil {
			table[name] = map[string]any{}
		}
		var ok bool
		if table, ok = table[name].(map[string]any); !ok {
			return errors.New(dotted(path[:i+1]) + " is not a table; correct it first")
		}
	}
	table[key] = false

	newline := d.newline()
	var best, others []splice
	d.walk(func(at []string, node *unstable.Node, end int) {
		if len(at) > len(path) || !slices.Equal(at, path[:len(at)]) {
			return
		}
		start, assignment := int(node.Raw.Offset), dotted(path[len(at):])+" = false"
		switch {
		case len(at) == len(path):
			best = append(best, splice{start, end, "false"})
		case node.Kind == unstable.InlineTable:
			// The parser here reads TOML 1.1, which allows a comma before the brace. containerd 1.7 does not.
			if members := node.Children(); members.Next() {
				others = append(others, splice{start + 1, start + 1, " " + assignment + ","})
			} else {
				others = append(others, splice{start + 1, len(d.text) - len(bytes.TrimLeft(d.text[start+1:], " \t")), " " + assignment + " "})
			}
		case node.Kind == unstable.Table:
			lineStart, lineEnd := d.line(end)
			header := d.text[lineStart:lineEnd]
			indent := string(header[:len(header)-len(bytes.TrimLeft(header, " \t"))])
			if insertion := (splice{lineEnd, lineEnd, newline + indent + "  " + assignment}); len(at) == len(tablePath) {
				best = append(best, insertion)
			} else {
				others = append(others, insertion)
			}
		}
	})
	section := newline + "[" + dotted(tablePath) + "]" + newline + "  " + key + " = false" + newline
	if !bytes.HasSuffix(d.text, []byte("\n")) {
		section = newline + section
	}
	return d.apply(path, slices.Concat(best, []splice{{len(d.text), len(d.text), section}}, others, []splice{{0, 0, dotted(path) + " = false" + newline}}))
}

// remove takes every occurrence of element out of the top-level array at key.
func (d *document) remove(key, element string) error {
	for {
		array, _ := d.values[key].([]any)
		i := slices.IndexFunc(array, func(value any) bool { return value == element })
		if i < 0 {
			return nil
		}
		d.values[key] = slices.Delete(array, i, i+1)
		var candidates []splice
		d.walk(func(at []string, node *unstable.Node, _ int) {
			for children := node.Children(); slices.Equal(at, []string{key}) && children.Next(); {
				if child := children.Node(); string(child.Data) == element {
					start, end := int(child.Raw.Offset), int(child.Raw.Offset+child.Raw.Length)
					before := bytes.TrimRight(d.text[:start], " \t\r\n")
					after := bytes.TrimLeft(d.text[end:], " \t")
					if rest, ok := bytes.CutPrefix(after, []byte(",")); ok {
						candidates = append(candidates, splice{start, len(d.text) - len(bytes.TrimLeft(rest, " \t")), ""})
					}
					if bytes.HasSuffix(before, []byte(",")) {
						candidates = append(candidates, splice{len(before) - 1, end, ""})
					}
					candidates = append(candidates, splice{start, end, ""})
				}
			}
		})
		if err := d.apply([]string{key}, candidates); err != nil {
			return err
		}
	}
}

// walk visits each table header and each value, with its full path and the offset at which it ends.
func (d *document) walk(visit func(path []string, node *unstable.Node, end int)) {
	keys := func(prefix []string, node *unstable.Node) (path []string, end int) {
		path = slices.Clone(prefix)
		for parts := node.Key(); parts.Next(); {
			part := parts.Node()
			path, end = append(path, string(part.Data)), int(part.Raw.Offset+part.Raw.Length)
		}
		return path, end
	}
	var keyValue func([]string, *unstable.Node)
	keyValue = func(prefix []string, node *unstable.Node) {
		path, _ := keys(prefix, node)
		value := node.Value()
		visit(path, value, int(value.Raw.Offset+value.Raw.Length))
		for children := value.Children(); value.Kind == unstable.InlineTable && children.Next(); {
			keyValue(path, children.Node())
		}
	}
	var parser unstable.Parser
	var table []string
	for parser.Reset(d.text); parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			keyValue(table, node)
		} else {
			var end int
			table, end = keys(nil, node)
			visit(table, node, end)
		}
	}
}

// line returns the bounds of the line that holds offset, without its ending.
func (d *document) line(offset int) (start, end int) {
	rest, _, _ := bytes.Cut(d.text[offset:], []byte("\n"))
	return bytes.LastIndexByte(d.text[:offset], '\n') + 1, offset + len(bytes.TrimSuffix(rest, []byte("\r")))
}

func (d *document) newline() string {
	if bytes.Contains(d.text, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

func dotted(path []string) string {
	parts := slices.Clone(path)
	for i, part := range parts {
		if strings.Contains(part, ".") {
			parts[i] = strconv.Quote(part)
		}
	}
	return strings.Join(parts, ".")
}
