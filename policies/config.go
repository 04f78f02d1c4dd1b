package policies

import (
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/policies/internal/glob"
)

// settings is the content of the --config file.
type settings struct {
	// resourceExclude joins NFD's list and RTE's. Its key is a node's name, or "*".
	resourceExclude map[string][]string
	// podExclude holds regular expressions under the keys "namespace" and "name".
	podExclude []map[string]string
	rules      map[string]ruleSetting
	// exemptNamespaces is nil if the file does not set it.
	exemptNamespaces []string
	denyOnError      bool
	informerMode     string
	fingerprintRule  string
}

type ruleSetting struct {
	line   int
	action Action
	at     map[Point]Action
}

var (
	allPoints   = []Point{AtNode, AtAudit, input.AtBind, AtWebhook, AtCLI}
	ruleActions = []Action{Off, DryRun, Warn, Deny}

	// bareStar is the key for all nodes as NFD's example spells it, which YAML takes for an alias.
	bareStar = regexp.MustCompile(`(?m)^( *)\* *:`)
)

// maxSettingsNodes bounds the expansion of YAML aliases.
const maxSettingsNodes = 200_000

func parseSettings(name, content string) (*settings, error) {
	p := &settingsParser{name: name}
	s := &settings{resourceExclude: map[string][]string{}, rules: map[string]ruleSetting{}, informerMode: "Dedicated", fingerprintRule: "released"}
	decoder := yaml.NewDecoder(strings.NewReader(bareStar.ReplaceAllString(content, `$1"*":`)))
	for seen := false; p.err == nil; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return s, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if root := document.Content[0]; !p.absent(root) {
			if seen {
				p.fail(root, "a second YAML document; join the two")
			}
			seen = true
			p.settings(root, s)
		}
	}
	return nil, p.err
}

// settingsParser walks the YAML tree itself, so that each error has a line and a remedy. It keeps the first.
type settingsParser struct {
	name  string
	nodes int
	err   error
}

func (p *settingsParser) settings(root *yaml.Node, s *settings) {
	p.mapping(root, func(key, value *yaml.Node) {
		// NFD and RTE match their keys in any case.
		switch folded := strings.ToLower(key.Value); {
		case folded == "excludelist", folded == "resourceexclude":
			p.mapping(value, func(node, names *yaml.Node) {
				p.list(names, func(name *yaml.Node) {
					s.resourceExclude[node.Value] = append(s.resourceExclude[node.Value], p.scalar(name))
				})
			})
		case folded == "podexclude":
			p.list(value, func(entry *yaml.Node) { s.podExclude = append(s.podExclude, p.podPatterns(entry)) })
		case folded == "kubelet":
		case key.Value == "rules":
			p.mapping(value, func(id, entry *yaml.Node) { s.rules[id.Value] = p.rule(id, entry) })
		case key.Value == "exemptNamespaces":
			if !p.absent(value) {
				s.exemptNamespaces = []string{}
			}
			p.list(value, func(entry *yaml.Node) { s.exemptNamespaces = append(s.exemptNamespaces, p.pattern(entry)) })
		case key.Value == "onError":
			s.denyOnError = !p.absent(value) && oneOfSetting(p, value, "onError", Allow, Deny) == Deny
		case key.Value == "informerMode":
			if !p.absent(value) {
				s.informerMode = oneOfSetting(p, value, "informerMode", "Dedicated", "Shared")
			}
		case key.Value == "fingerprintRule":
			if !p.absent(value) {
				s.fingerprintRule = oneOfSetting(p, value, "fingerprintRule", "released", "master", "all")
			}
		default:
			oneOfSetting(p, key, "key", "excludeList", "resourceExclude", "podExclude", "rules", "exemptNamespaces", "onError", "informerMode", "fingerprintRule")
		}
	})
}

func (p *settingsParser) podPatterns(entry *yaml.Node) map[string]string {
	// As in RTE, a pattern that is left out is empty and matches no pod.
	patterns := map[string]string{"namespace": glob.Regexp(""), "name": glob.Regexp("")}
	p.mapping(entry, func(key, value *yaml.Node) {
		switch folded := strings.ToLower(key.Value); folded {
		case "namespacepattern", "namepattern":
			patterns[strings.TrimSuffix(folded, "pattern")] = glob.Regexp(p.pattern(value))
		default:
			oneOfSetting(p, key, "key", "namespacePattern", "namePattern")
		}
	})
	return patterns
}

func (p *settingsParser) rule(id, entry *yaml.Node) ruleSetting {
	setting := ruleSetting{line: id.Line, at: map[Point]Action{}}
	if entry.Kind == yaml.ScalarNode && !p.absent(entry) {
		p.fail(entry, "write the entry as %s: {action: %s}", id.Value, entry.Value)
	}
	p.mapping(entry, func(key, value *yaml.Node) {
		switch oneOfSetting(p, key, "key", "action", "at") {
		case "action":
			setting.action = p.action(value)
		case "at":
			p.mapping(value, func(point, action *yaml.Node) {
				setting.at[oneOfSetting(p, point, "point", allPoints...)] = p.action(action)
			})
		}
	})
	return setting
}

func (p *settingsParser) action(n *yaml.Node) Action {
	// Helm and kustomize read YAML 1.1, and pass an unquoted off along as false.
	if p.scalar(n) == "false" {
		return Off
	}
	return oneOfSetting(p, n, "action", ruleActions...)
}

func (p *settingsParser) pattern(n *yaml.Node) string {
	pattern := p.scalar(n)
	if _, err := path.Match(pattern, ""); err != nil {
		p.fail(n, "bad pattern %q; use *, ? and [a-z], and close each bracket", pattern)
	}
	return pattern
}

func oneOfSetting[S ~string](p *settingsParser, n *yaml.Node, what string, allowed ...S) S {
	value := S(p.scalar(n))
	if !slices.Contains(allowed, value) {
		p.fail(n, "unknown %s %q; use %s", what, value, alternatives(allowed))
	}
	return value
}

func alternatives[S ~string](words []S) string {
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

func (p *settingsParser) fail(n *yaml.Node, format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("%s:%d: %s", p.name, n.Line, fmt.Sprintf(format, args...))
	}
}

func (p *settingsParser) absent(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// content returns the node that n stands for, or an empty one if it is null, wrong, or comes after an error.
func (p *settingsParser) content(n *yaml.Node, kind yaml.Kind, wanted string) *yaml.Node {
	if p.nodes++; p.nodes > maxSettingsNodes {
		p.fail(n, "more than the limit of %d values, with aliases expanded; list fewer", maxSettingsNodes)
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

func (p *settingsParser) scalar(n *yaml.Node) string {
	return p.content(n, yaml.ScalarNode, "a single value").Value
}

func (p *settingsParser) list(n *yaml.Node, each func(*yaml.Node)) {
	for _, entry := range p.content(n, yaml.SequenceNode, "a list, such as [a, b]").Content {
		each(entry)
	}
}

func (p *settingsParser) mapping(n *yaml.Node, each func(key, value *yaml.Node)) {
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
