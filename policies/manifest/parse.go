package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/topokeeper/topokeeper/internal/jsonsize"
	"github.com/topokeeper/topokeeper/internal/objects"
)

// parser collects the objects of one file.
type parser struct {
	file string
	// named makes it a problem if a document is nothing like a Kubernetes object.
	named    bool
	compact  bool
	convert  converter
	objects  []Object
	problems []Problem
}

func (p *parser) parse(data []byte) ([]Object, []Problem) {
	p.convert.aliasBudget = aliasBaseBytes + aliasFactor*len(data)
	for linesBefore, text := range documents(data) {
		p.convert.linesBefore = linesBefore
		nodes, err := decode(text, linesBefore)
		for i, node := range nodes {
			nodes[i] = nil // It can be freed while the others are converted.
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

// document converts the items of a list one at a time, so that the limits hold for each and its nodes can be freed.
func (p *parser) document(node *yaml.Node) {
	items, list := p.listIn(node)
	if items == nil {
		if value, where, ok := p.value(node); ok {
			p.add(value, where, p.named)
		}
		return
	}
	for i, item := range items.Content {
		items.Content[i] = nil
		if value, where, ok := p.value(item); ok && list == nil {
			p.add(value, where, p.named)
		} else if ok {
			p.addItem(list, value, where)
		}
		if p.convert.aliasBudget < 0 {
			return
		}
	}
}

func (p *parser) value(node *yaml.Node) (any, position, bool) {
	p.convert.size = jsonsize.Size{}
	value, where, err := p.convert.value(node, 0, false)
	if err != nil {
		p.failAt(err)
	}
	return value, where, err == nil
}

// listIn returns the items of a document that is a sequence or a List, and the other fields of a List.
// It returns nil for any other document, and for a list that an alias could refer to.
func (p *parser) listIn(node *yaml.Node) (items *yaml.Node, list map[string]any) {
	if node.Anchor != "" {
		return nil, nil
	}
	if node.Kind == yaml.SequenceNode {
		return node, nil
	}
	rest := yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Value == "items" {
			items = pair[1]
		} else {
			rest.Content = append(rest.Content, pair...)
		}
	}
	if items == nil || items.Kind != yaml.SequenceNode || items.Anchor != "" {
		return nil, nil
	}
	var trial converter
	value, _, _ := trial.value(&rest, 0, false) // On an error the whole document is converted, which reports it.
	list, _ = value.(map[string]any)
	if kind, _ := list["kind"].(string); !strings.HasSuffix(kind, "List") {
		return nil, nil
	}
	return items, list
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
		p.addItems(object, where.find("items"))
	case apiVersion == "":
		p.fail(where.line, "this %s has no apiVersion; add one", kind)
	case !wellFormed(apiVersion, kind):
		p.fail(where.find("kind").line, "no cluster has the kind %+.60q in %+.60q; check the spelling and capitals", kind, apiVersion)
	case p.compact:
		p.objects = append(p.objects, Object{File: p.file, Value: object, where: where}.compacted())
	default:
		p.objects = append(p.objects, Object{File: p.file, Value: object, where: where})
	}
}

var (
	apiVersionForm = regexp.MustCompile(`^([-.a-z0-9]+/)?[-a-z0-9]+$`)
	kindForm       = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)
	knownKinds     = objects.Kinds()
)

// wellFormed keeps a slip such as "kind: job" from passing as some other kind, about which no rule has anything to say.
func wellFormed(apiVersion, kind string) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	miscased := slices.ContainsFunc(knownKinds, func(k objects.Kind) bool {
		return k.Group == group && k.Name != kind && strings.EqualFold(k.Name, kind)
	})
	camelCase := !strings.Contains(apiVersion, ".") || group == "resource.k8s.io" || group == "kueue.x-k8s.io"
	return apiVersionForm.MatchString(apiVersion) && kindForm.MatchString(kind) && !miscased &&
		(!camelCase || kind[0] <= 'Z' && kind != strings.ToUpper(kind))
}

func (p *parser) addItems(list map[string]any, where position) {
	items, ok := list["items"].([]any)
	if !ok && list["items"] != nil {
		p.fail(where.line, "items is not a list; start each item with a hyphen")
		return
	}
	for i, item := range items {
		p.addItem(list, item, where.children[i])
	}
}

func (p *parser) addItem(list map[string]any, item any, where position) {
	// The API server leaves these out of the items of a PodList and its like.
	kind, _ := list["kind"].(string)
	if object, ok := item.(map[string]any); ok && kind != "List" && object["kind"] == nil {
		object["apiVersion"], object["kind"] = list["apiVersion"], strings.TrimSuffix(kind, "List")
	}
	p.add(item, where, true)
}
