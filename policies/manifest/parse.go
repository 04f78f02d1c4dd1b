package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parser collects the objects of one file.
type parser struct {
	file string
	// named makes it a problem if a document is nothing like a Kubernetes object.
	named    bool
	convert  converter
	objects  []Object
	problems []Problem
}

func parse(file string, data []byte, named bool) ([]Object, []Problem) {
	p := parser{file: file, named: named, convert: converter{aliasBudget: aliasBaseBytes + aliasFactor*len(data)}}
	for linesBefore, text := range documents(data) {
		p.convert.linesBefore = linesBefore
		nodes, err := decode(text)
		for _, node := range nodes {
			p.document(node)
		}
		if err != nil {
			p.failAt(err)
		}
		if p.convert.aliasBudget < 0 {
			break
		}
	}
	return p.objects, p.problems
}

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
func decode(text []byte) ([]*yaml.Node, error) {
	trimmed := bytes.TrimSpace(text)
	if len(trimmed) == 0 {
		return nil, nil
	}
	if trimmed[0] != '{' && trimmed[0] != '[' {
		return decodeYAML(text)
	}
	nodes, err := decodeJSON(text)
	if err != nil {
		if flow, yamlErr := decodeYAML(text); yamlErr == nil {
			return flow, nil
		}
	}
	return nodes, err
}

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func decodeYAML(text []byte) (nodes []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nodes, nil
		}
		if err != nil {
			return nodes, explainYAML(err, text)
		}
		nodes = append(nodes, document.Content...)
	}
}

func explainYAML(err error, text []byte) error {
	cause, line := err.Error(), 1
	if match := yamlErrorPrefix.FindStringSubmatch(cause); match != nil {
		cause = cause[len(match[0]):]
		if n, err := strconv.Atoi(match[1]); err == nil {
			line = n
		}
	}
	remedy := "check the indentation and quotes from here on"
	switch {
	case strings.Contains(cause, "UTF-8") || strings.Contains(cause, "control characters"):
		remedy = "save the file as UTF-8 text"
	case bytes.HasPrefix(text, []byte("```")), bytes.HasPrefix(text, []byte("//")):
		remedy = "remove the Markdown fence or // comment at the top"
	case bytes.Contains(text, []byte("\u00a0")):
		remedy = "replace the no-break spaces with plain ones"
	case bytes.Contains(text, []byte("{{")):
		remedy = renderFirst
	case bytes.Contains(text, []byte("\n\t")):
		remedy = "indent with spaces, not tabs"
	}
	return &lineError{line, fmt.Sprintf("bad YAML: %s; %s", cause, remedy)}
}

const renderFirst = "if this is a template, render it first"

func (p *parser) fail(line int, format string, args ...any) {
	p.problems = append(p.problems, Problem{p.file, line, fmt.Sprintf(format, args...)})
}

func (p *parser) failAt(err error) {
	line := 1
	if at, ok := errors.AsType[*lineError](err); ok {
		line = at.line
	}
	p.fail(p.convert.linesBefore+line, "%v", err)
}

func (p *parser) document(node *yaml.Node) {
	value, where, err := p.convert.value(node, 0, false)
	if err != nil {
		p.failAt(err)
		return
	}
	p.add(value, where, p.named)
}

// add takes an object, or the items of a list. With strict off it passes over what has neither kind nor metadata.
func (p *parser) add(value any, where position, strict bool) {
	if items, ok := value.([]any); ok {
		for i, item := range items {
			p.add(item, where.children[i], strict)
		}
		return
	}
	object, _ := value.(map[string]any)
	kind, _ := object["kind"].(string)
	apiVersion, _ := object["apiVersion"].(string)
	_, hasItems := object["items"]
	switch {
	case value == nil, !strict && (kind == "" || apiVersion == "" && object["spec"] == nil && !hasItems) && object["metadata"] == nil:
	case kind == "":
		p.fail(where.line, "not a Kubernetes object, as it has no kind; add one, or leave this file out")
	case strings.HasSuffix(kind, "List") && hasItems:
		p.addItems(object, where.find("items"), apiVersion, strings.TrimSuffix(kind, "List"))
	case apiVersion == "":
		p.fail(where.line, "this %s has no apiVersion; add one", kind)
	case !wellFormed(apiVersion, kind):
		p.fail(where.find("kind").line, "no cluster has the kind %+.60q in %+.60q; check the spelling and capitals", kind, apiVersion)
	default:
		p.objects = append(p.objects, Object{File: p.file, Value: object, where: where})
	}
}

var (
	apiVersionForm = regexp.MustCompile(`^([-.a-z0-9]+/)?[-a-z0-9]+$`)
	kindForm       = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)
)

// wellFormed keeps a slip such as "kind: job" from passing as some other kind, about which no rule has anything to say.
func wellFormed(apiVersion, kind string) bool {
	builtIn := !strings.Contains(apiVersion, ".") || strings.HasPrefix(apiVersion, "resource.k8s.io/")
	return apiVersionForm.MatchString(apiVersion) && kindForm.MatchString(kind) &&
		(!builtIn || kind[0] <= 'Z' && kind != strings.ToUpper(kind))
}

func (p *parser) addItems(list map[string]any, where position, apiVersion, kind string) {
	items, ok := list["items"].([]any)
	if !ok && list["items"] != nil {
		p.fail(where.line, "items is not a list; start each item with a hyphen")
		return
	}
	for i, item := range items {
		// The API server leaves these out of the items of a PodList and its like.
		if object, ok := item.(map[string]any); ok && kind != "" && object["kind"] == nil {
			object["apiVersion"], object["kind"] = apiVersion, kind
		}
		p.add(item, where.children[i], true)
	}
}

// position is the line of a value, and the positions of the values in it.
type position struct {
	// key is the value's key in a mapping.
	key  string
	line int
	list bool
	// merged says that some of a mapping's keys came from <<.
	merged   bool
	children []position
}

// find follows a field path such as a.b[0].c[x.io/y] for as long as it exists.
func (p position) find(path string) position {
	for path != "" {
		var step string
		if inner, ok := strings.CutPrefix(path, "["); ok {
			step, path, _ = strings.Cut(inner, "]")
		} else if end := strings.IndexAny(path, ".["); end >= 0 {
			step, path = path[:end], path[end:]
		} else {
			step, path = path, ""
		}
		path = strings.TrimPrefix(path, ".")

		i := -1
		if !p.list {
			i = slices.IndexFunc(p.children, func(child position) bool { return child.key == step })
		} else if n, err := strconv.Atoi(step); err == nil && n < len(p.children) {
			i = n
		}
		if i < 0 {
			break
		}
		p = p.children[i]
	}
	return p
}
