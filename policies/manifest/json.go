package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// jsonDecoder reads JSON into YAML's nodes, which have lines.
type jsonDecoder struct {
	*json.Decoder
	text []byte
	// line is the line at offset.
	line   int
	offset int64
}

func newJSONDecoder(text []byte, line int) *jsonDecoder {
	d := &jsonDecoder{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: line}
	d.UseNumber()
	return d
}

// Nodes take over twenty times their text, so the items of a List stay text until each is converted.
const (
	// unparsedItem is the kind of a node whose Value is the JSON of such an item. YAML's own nodes never nest this kind.
	unparsedItem = yaml.DocumentNode
	itemDepth    = 2
)

func parseItem(item *yaml.Node) (*yaml.Node, error) {
	return newJSONDecoder([]byte(item.Value), item.Line).node(itemDepth)
}

func decodeJSON(text []byte) (nodes []*yaml.Node, err error) {
	d := newJSONDecoder(text, 1)
	for len(bytes.TrimLeft(text[d.offset:], " \t\r\n")) > 0 {
		node, err := d.node(0)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if errors.Is(err, errTooDeep) {
			return nodes, &lineError{d.line, err.Error()}
		}
		if err != nil {
			remedy := "check the commas, quotes and brackets here"
			if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{{")) {
				remedy = renderFirst
			}
			return nodes, &lineError{d.line, fmt.Sprintf("bad JSON: %v; %s", err, remedy)}
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

func (d *jsonDecoder) next() (json.Token, error) {
	token, err := d.Token()
	end := d.InputOffset()
	d.line += bytes.Count(d.text[d.offset:end], []byte("\n"))
	d.offset = end
	return token, err
}

func (d *jsonDecoder) node(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	token, err := d.next()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: d.line}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for d.More() {
			start := d.offset
			child, err := d.node(depth + 1)
			if err != nil {
				return nil, err
			}
			if node.Kind == yaml.SequenceNode && child.Kind == yaml.MappingNode && depth < itemDepth {
				child = &yaml.Node{Kind: unparsedItem, Line: child.Line, Value: string(bytes.TrimLeft(d.text[start:d.offset], ", \t\r\n"))}
			}
			node.Content = append(node.Content, child)
		}
		// The decoder refuses a closing bracket where a value is due, so a mapping's content is in pairs.
		_, err = d.next()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}
