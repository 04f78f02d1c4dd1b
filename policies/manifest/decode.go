package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/topokeeper/topokeeper/internal/text"
)

// documents cuts a file before each --- line, so that a broken document does not hide those after it.
// It yields each part with the number of lines before it.
func documents(data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		var start, end, linesBefore, lines int
		for line := range bytes.Lines(data) {
			rest, marker := bytes.CutPrefix(line, []byte("---"))
			directive := bytes.HasPrefix(line, []byte("%YAML "))
			if directive || marker && (len(rest) == 0 || rest[0] <= ' ') {
				if !yield(linesBefore, data[start:end]) {
					return
				}
				start, linesBefore = end, lines
				if directive || len(bytes.TrimSpace(rest)) == 0 {
					start, linesBefore = end+len(line), lines+1
				}
			}
			end, lines = end+len(line), lines+1
		}
		yield(linesBefore, data[start:])
	}
}

// lineError is an error at a line of a document.
type lineError struct {
	line  int
	cause string
}

func (e *lineError) Error() string { return e.cause }

// decode reads JSON as JSON, since YAML refuses some of its escapes and values that follow one another.
func decode(source []byte, linesBefore int) ([]*yaml.Node, error) {
	trimmed := bytes.TrimSpace(source)
	if len(trimmed) == 0 {
		return nil, nil
	}
	if err := checkDensity(trimmed); err != nil {
		return nil, err
	}
	if trimmed[0] != '{' && trimmed[0] != '[' {
		return decodeYAML(source, linesBefore)
	}
	nodes, err := decodeJSON(source)
	if err != nil {
		if flow, yamlErr := decodeYAML(source, linesBefore); yamlErr == nil {
			return flow, nil
		}
	}
	return nodes, err
}

// checkDensity refuses a document before it is parsed, which takes about 200 bytes for each value however short.
func checkDensity(source []byte) error {
	separators := 0
	for _, separator := range []string{",", "]", "}", "\n", "- "} {
		separators += bytes.Count(source, []byte(separator))
	}
	if limit := max(baseSeparators, len(source)/bytesPerSeparator); separators > limit {
		return fmt.Errorf("the document has %d commas, closing brackets, list hyphens and lines, and the limit for its size is %d; split it", separators, limit)
	}
	return nil
}

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func decodeYAML(source []byte, linesBefore int) (nodes []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nodes, nil
		}
		if err != nil {
			return nodes, explainYAML(err, source, linesBefore)
		}
		nodes = append(nodes, document.Content...)
	}
}

func explainYAML(err error, source []byte, linesBefore int) error {
	cause, line := err.Error(), 1
	if match := yamlErrorPrefix.FindStringSubmatch(cause); match != nil {
		cause = cause[len(match[0]):]
		if n, err := strconv.Atoi(match[1]); err == nil {
			line = n
		}
	}
	remedy := "check the indentation and quotes from here on"
	switch slipLine, slip := text.FindSlip(string(source), true); {
	case strings.Contains(cause, "UTF-8") || strings.Contains(cause, "control characters"):
		remedy = "save the file as UTF-8 text"
	case bytes.Contains(source, []byte("{{")):
		remedy = renderFirst
	case slipLine > 0:
		remedy = fmt.Sprintf("line %d %s", linesBefore+slipLine, slip)
	}
	return &lineError{line, fmt.Sprintf("bad YAML: %s; %s", cause, remedy)}
}

const renderFirst = "if this is a template, render it first"
