package ruleset

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"go.yaml.in/yaml/v3"

	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/policies/internal/config"
)

// anyField stands for a use of the whole input, or of a field whose name is computed.
const anyField = "*"

// fieldsAt lists the fields that the input can have at each point.
var fieldsAt = map[input.Point][]string{
	input.AtNode:    {"at", "node", "pod", "container"},
	input.AtAudit:   {"at", "node", "pod", "container"},
	input.AtBind:    {"at", "node", "pod", "placement"},
	input.AtWebhook: manifestFields,
	input.AtCLI:     manifestFields,
}

var manifestFields = []string{"at", "object", "oldObject", "operation", "podSets", "gates", "kubernetesVersion", "context"}

// fieldsRead returns the top-level fields of the input that a rule refers to, itself or through what it uses.
func (s *Set) fieldsRead(rule *Rule) []string {
	var pending []*ast.Rule
	for _, d := range rule.documents {
		pending = append(pending, s.Compiler.GetRulesWithPrefix(d.ref)...)
	}
	fields := map[string]bool{}
	for seen := map[*ast.Rule]bool{}; len(pending) > 0; pending = pending[1:] {
		if seen[pending[0]] {
			continue
		}
		seen[pending[0]] = true
		ast.WalkRefs(pending[0], func(ref ast.Ref) bool {
			if ref.HasPrefix(ast.InputRootRef) {
				name, _ := ref[min(1, len(ref)-1)].Value.(ast.String)
				fields[cmp.Or(string(name), anyField)] = true
			}
			return false
		})
		for dependency := range s.Compiler.Graph.Dependencies(pending[0]) {
			if other, ok := dependency.(*ast.Rule); ok {
				pending = append(pending, other)
			}
		}
	}
	return slices.Sorted(maps.Keys(fields))
}

// findSlips warns of users' Rego that compiles, but does not do what its author probably meant.
func (s *Set) findSlips(modules map[string]*ast.Module) {
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		if !isBuiltinModule(modules[name]) {
			s.findMisplacedPoints(modules[name])
			s.findForeignForms(s.Compiler.Modules[name])
		}
	}
	for _, rule := range s.Rules {
		if rule.Source != BuiltinSource {
			s.findBlindPoints(rule)
		}
	}
}

// findBlindPoints keeps a rule from the points where it would see nothing. There `not input.pod.labels.team` denies everything.
func (s *Set) findBlindPoints(rule *Rule) {
	fields := s.fieldsRead(rule)
	if len(fields) == 0 || slices.Contains(fields, anyField) {
		return
	}
	var fitting []string
	for _, point := range config.Points {
		_, declared := rule.declared[point]
		switch sees := slices.ContainsFunc(fields, func(field string) bool { return slices.Contains(fieldsAt[point], field) }); {
		case !sees && declared:
			rule.blind = append(rule.blind, point)
		case sees && (declared || point != input.AtBind):
			fitting = append(fitting, fmt.Sprintf("%s: %s", point, cmp.Or(rule.declared[point], input.Deny)))
		}
	}
	if len(rule.blind) == 0 {
		return
	}
	effect := "does not run at " + config.Alternatives(rule.blind)
	if len(rule.blind) == len(rule.declared) {
		effect = "never runs"
	}
	points := "{" + cmp.Or(strings.Join(fitting, ", "), "bind: deny") + "}"
	reads := "input." + strings.Join(fields, ", input.")
	if rule.customAt == nil {
		s.warn(rule.location, "rule %s has no custom.at and reads only %s, so it %s; put `# METADATA` and `# custom: {at: %s}` above the package line", rule.ID, reads, effect, points)
	} else {
		s.warn(rule.customAt, "rule %s reads only %s, so it %s; change custom.at to %s", rule.ID, reads, effect, points)
	}
}

// findMisplacedPoints looks in METADATA for points and actions that are not under custom.at. OPA ignores unknown keys there.
func (s *Set) findMisplacedPoints(module *ast.Module) {
	for i, first := range module.Comments {
		marker := strings.TrimSpace(string(first.Text))
		if !strings.EqualFold(marker, "METADATA") {
			continue
		}
		var block strings.Builder
		for j, comment := range module.Comments[i+1:] {
			if comment.Location.Row != first.Location.Row+1+j {
				break
			}
			fmt.Fprintf(&block, "%s\n", comment.Text)
		}
		var root yaml.Node
		if yaml.Unmarshal([]byte(block.String()), &root) != nil || len(root.Content) == 0 {
			continue
		}
		walkPoints(root.Content[0], "", func(keys string, line int) {
			where := &ast.Location{File: first.Location.File, Row: first.Location.Row + line}
			if marker != "METADATA" {
				s.warn(first.Location, "this block is not read; write METADATA in capitals")
			} else if keys != ".custom.at" {
				s.warn(where, "points under %q are not read, and a rule without custom.at denies; write `custom: {at: {...}}`", cmp.Or(strings.TrimPrefix(keys, "."), "METADATA"))
			}
		})
	}
}

// walkPoints calls found for each mapping that has a point with an action, or is the value of a key like "at".
func walkPoints(n *yaml.Node, keys string, found func(keys string, line int)) {
	if strings.HasSuffix(strings.ToLower(keys), ".at") {
		found(keys, n.Line)
		return
	}
	if n.Kind != yaml.MappingNode {
		return
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if slices.Contains(config.Points, input.Point(pair[0].Value)) && slices.Contains(config.Actions, input.Action(pair[1].Value)) {
			found(keys, pair[0].Line)
			return
		}
		walkPoints(pair[1], keys+"."+pair[0].Value, found)
	}
}

// verdictName matches the names that conftest and Gatekeeper take for verdicts.
var verdictName = regexp.MustCompile(`^(deny|warn|violation)(_.+)?$`)

// findForeignForms warns of verdicts that nothing evaluates.
func (s *Set) findForeignForms(module *ast.Module) {
	pkg := module.Package.Path
	inRule := pkg.HasPrefix(rulesRef) && len(pkg) == len(rulesRef)+1
	warned := map[string]bool{}
	for _, r := range module.Rules {
		name := r.Head.Ref()[0].String()
		match := verdictName.FindStringSubmatch(name)
		if match == nil || warned[name] || len(r.Head.Args) > 0 || len(s.Compiler.Graph.Dependents(r)) > 0 || pkg.HasPrefix(libRef) || inRule && (name == "deny" || name == "warn") {
			continue
		}
		warned[name] = true
		fix := "call it " + strings.Replace(match[1], "violation", "deny", 1)
		if !inRule {
			fix += ", in a package topokeeper.rules.<name>"
		}
		s.warn(r.Location, "%s in %s never runs; %s", name, module.Package, fix)
	}
}
