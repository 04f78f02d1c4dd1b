package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/policies/internal/document"
)

// bareStar is the key for all nodes as NFD's example spells it, which YAML takes for an alias.
var bareStar = regexp.MustCompile(`(?m)^( *)\* *:`)

// Parse reads the content of the file with the given name.
func Parse(name, content string) (*Config, error) {
	if err := document.CheckDensity(content, document.FileLimits); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	p := &parser{name: name}
	c := &Config{ResourceExclude: map[string][]string{}, Rules: map[string]Rule{}, InformerMode: "Dedicated", FingerprintRule: "released"}
	decoder := yaml.NewDecoder(strings.NewReader(bareStar.ReplaceAllString(content, `$1"*":`)))
	for seen := false; p.err == nil; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return c, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, text.ExplainYAML(err, content))
		}
		if root := node.Content[0]; !p.absent(root) {
			if seen {
				p.fail(root, "a second YAML document; join the two")
			}
			seen = true
			p.mapping(root, func(key, value *yaml.Node) { p.key(c, key, value) })
		}
	}
	return nil, text.ExplainSyntax(p.err, content)
}

func (p *parser) key(c *Config, key, value *yaml.Node) {
	// These are NFD's and RTE's, which match their keys in any case.
	switch strings.ToLower(key.Value) {
	case "excludelist", "resourceexclude":
		p.mapping(value, func(node, names *yaml.Node) {
			p.list(names, func(name *yaml.Node) {
				c.ResourceExclude[node.Value] = append(c.ResourceExclude[node.Value], p.scalar(name))
			})
		})
		return
	case "podexclude":
		p.list(value, func(entry *yaml.Node) { c.PodExclude = append(c.PodExclude, p.podPatterns(entry)) })
		return
	case "podexcludes":
		p.mapping(value, func(namespace, name *yaml.Node) {
			c.PodExclude = append(c.PodExclude, map[string]string{"namespace": globRegexp(p.pattern(namespace)), "name": globRegexp(p.pattern(name))})
		})
		return
	case "kubelet", "topologymanagerpolicy", "topologymanagerscope":
		return
	}
	name := oneOf(p, key, "key", "excludeList", "resourceExclude", "podExclude", "rules", "exceptions", "exemptNamespaces",
		"onError", "onDeny", "eraseKeys", "informerMode", "fingerprintRule", "resourcesWithoutZone")
	if p.absent(value) {
		return
	}
	switch name {
	case "rules":
		p.mapping(value, func(id, entry *yaml.Node) { c.Rules[id.Value] = p.rule(id, entry) })
	case "exceptions":
		p.list(value, func(entry *yaml.Node) { c.Exceptions = append(c.Exceptions, p.exception(entry)) })
	case "exemptNamespaces":
		c.ExemptNamespaces = p.patterns(value)
	case "resourcesWithoutZone":
		c.ResourcesWithoutZone = p.patterns(value)
	case "onError":
		c.DenyOnError = oneOf(p, value, name, input.Allow, input.Deny) == input.Deny
	case "onDeny":
		c.OnDeny = p.onDeny(value)
	case "eraseKeys":
		p.list(value, func(entry *yaml.Node) { c.EraseKeys = append(c.EraseKeys, p.scalar(entry)) })
	case "informerMode":
		c.InformerMode = oneOf(p, value, name, "Dedicated", "Shared")
	case "fingerprintRule":
		c.FingerprintRule = oneOf(p, value, name, "released", "master", "all")
	}
}

func (p *parser) podPatterns(entry *yaml.Node) map[string]string {
	// As in RTE, a pattern that is left out is empty and matches no pod.
	patterns := map[string]string{"namespace": globRegexp(""), "name": globRegexp("")}
	p.mapping(entry, func(key, value *yaml.Node) {
		switch folded := strings.ToLower(key.Value); folded {
		case "namespacepattern", "namepattern":
			patterns[strings.TrimSuffix(folded, "pattern")] = globRegexp(p.pattern(value))
		default:
			oneOf(p, key, "key", "namespacePattern", "namePattern")
		}
	})
	return patterns
}

func (p *parser) rule(id, entry *yaml.Node) Rule {
	rule := Rule{Line: id.Line}
	if entry.Kind == yaml.ScalarNode && !p.absent(entry) {
		p.fail(entry, "write the entry as %s: {action: %s}", id.Value, entry.Value)
	}
	p.mapping(entry, func(key, value *yaml.Node) {
		switch oneOf(p, key, "key", "action", "at", "scoped", "onDeny") {
		case "scoped":
			p.list(value, func(entry *yaml.Node) { rule.Scoped = append(rule.Scoped, p.scope(entry)) })
		case "onDeny":
			rule.OnDeny = p.onDeny(value)
		default:
			p.setting(&rule.Setting, key, value)
		}
	})
	return rule
}

// setting reads the key action or at.
func (p *parser) setting(s *Setting, key, value *yaml.Node) {
	if key.Value == "action" {
		s.Action = p.action(value)
		return
	}
	s.At = map[input.Point]input.Action{}
	p.mapping(value, func(point, action *yaml.Node) { s.At[oneOf(p, point, "point", Points...)] = p.action(action) })
}

func (p *parser) scope(entry *yaml.Node) (scope Scope) {
	p.mapping(entry, func(key, value *yaml.Node) {
		switch oneOf(p, key, "key", "namespaces", "nodeSelector", "action", "at") {
		case "namespaces":
			scope.Namespaces = p.patterns(value)
		case "nodeSelector":
			scope.Nodes = p.selector(value)
		default:
			p.setting(&scope.Setting, key, value)
		}
	})
	if scope.Namespaces == nil && scope.Nodes == nil || scope.Action == "" && len(scope.At) == 0 {
		p.fail(entry, "a scope needs namespaces or a nodeSelector, and an action, such as {namespaces: [ml], action: deny}")
	}
	return scope
}

func (p *parser) exception(entry *yaml.Node) Exception {
	e := Exception{Line: entry.Line}
	p.mapping(entry, func(key, value *yaml.Node) {
		switch oneOf(p, key, "key", "rule", "namespaces", "podSelector", "reason", "expires") {
		case "rule":
			e.Rule = p.scalar(value)
		case "namespaces":
			e.Namespaces = p.patterns(value)
		case "podSelector":
			e.Pods = p.selector(value)
		case "reason":
			e.Reason = strings.TrimSpace(p.scalar(value))
		case "expires":
			e.Expires = p.time(value)
		}
	})
	if e.Rule == "" || len(e.Namespaces) == 0 || e.Reason == "" {
		p.fail(entry, "an exception needs a rule, namespaces and a reason, such as {rule: my-rule, namespaces: [ml], reason: being migrated}")
	}
	return e
}

func (p *parser) action(n *yaml.Node) input.Action {
	// Helm and kustomize read YAML 1.1, and pass an unquoted off along as false.
	if p.scalar(n) == "false" {
		return input.Off
	}
	return oneOf(p, n, "action", Actions...)
}

func (p *parser) onDeny(n *yaml.Node) string { return oneOf(p, n, "onDeny", "retry", "evict") }

func (p *parser) pattern(n *yaml.Node) string {
	pattern := p.scalar(n)
	if _, err := path.Match(pattern, ""); err != nil {
		p.fail(n, "bad pattern %q; use *, ? and [a-z], and close each bracket", pattern)
	}
	return pattern
}

// patterns never returns nil.
func (p *parser) patterns(n *yaml.Node) []string {
	patterns := []string{}
	p.list(n, func(entry *yaml.Node) { patterns = append(patterns, p.pattern(entry)) })
	return patterns
}

// selector reads labels and their values, or a selector as kubectl takes it.
func (p *parser) selector(n *yaml.Node) (selector labels.Selector) {
	const remedy = `write labels such as {pool: canary}, or a selector such as "pool in (a, b)"`
	var err error
	if cmp.Or(n.Alias, n).Kind == yaml.MappingNode {
		set := labels.Set{}
		p.mapping(n, func(key, value *yaml.Node) {
			if strings.HasPrefix(key.Value, "match") && value.Kind != yaml.ScalarNode {
				p.fail(key, "%s is not read; %s", key.Value, remedy)
			}
			set[key.Value] = p.scalar(value)
		})
		selector, err = set.AsValidatedSelector()
	} else {
		selector, err = labels.Parse(p.scalar(n))
	}
	if err != nil {
		p.fail(n, "bad selector: %v; %s", err, remedy)
	} else if selector.Empty() {
		p.fail(n, "an empty selector; leave the key out, or %s", remedy)
	}
	return selector
}

func (p *parser) time(n *yaml.Node) time.Time {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, p.scalar(n)); err == nil {
			return t
		}
	}
	p.fail(n, "bad time %q; write a date such as 2027-03-01, or a time such as 2027-03-01T09:00:00Z", n.Value)
	return time.Time{}
}
