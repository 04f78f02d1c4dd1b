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

func decodeJSON(text []byte) (nodes []*yaml.Node, err error) {
	d := jsonDecoder{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	d.UseNumber()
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
			child, err := d.node(depth + 1)
			if err != nil {
				return nil, err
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
