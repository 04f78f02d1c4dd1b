package ruleset

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/policies/internal/config"
	"github.com/topokeeper/topokeeper/policies/internal/needs"
	"github.com/topokeeper/topokeeper/policies/internal/sandbox"
)

// BuiltinSource is the Source of a built-in rule.
const BuiltinSource = "builtin"

// Rule is a package under topokeeper.rules, or one of the two sets of topokeeper.exclude.
type Rule struct {
	ID, Title, Description string
	// Source is [BuiltinSource], or the file that defines the rule.
	Source  string
	Breaker sandbox.Breaker

	// location is that of the package line, and customAt that of the METADATA with custom.at, if there is one.
	location, customAt *ast.Location
	// declared is the action of the rule's deny messages at each point, by its METADATA.
	declared map[input.Point]input.Action
	// blind lists the declared points whose input has none of the fields that the rule reads. It does not run there.
	blind []input.Point
	// documents holds the rule's deny and warn, in that order, of which it may lack one.
	documents []ruleDocument
}

type ruleDocument struct {
	name  string
	ref   ast.Ref
	query ast.Body
	need  needs.Need
}

// Concerns is false if the rule plainly has nothing to say of the input.
func (r *Rule) Concerns(in ast.Value) bool {
	return slices.ContainsFunc(r.documents, func(d ruleDocument) bool { return d.need.Met(in) })
}

// Points returns the points at which the rule can run.
func (r *Rule) Points() []input.Point {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.declared)), func(point input.Point) bool { return slices.Contains(r.blind, point) })
}

// Action returns what becomes of the messages in one list of an [Answer]. List 0 has the strongest action.
// Configured is the config's action for the rule, or "".
func (r *Rule) Action(list int, point input.Point, configured input.Action) input.Action {
	action := cmp.Or(configured, r.declared[point])
	if r.documents[list].name == "warn" && action == input.Deny && configured != input.Deny {
		return input.Warn
	}
	return action
}

var (
	topokeeperRef = ast.MustParseRef("data.topokeeper")
	rulesRef      = ast.MustParseRef("data.topokeeper.rules")
	libRef        = ast.MustParseRef("data.topokeeper.lib")
	excludeRef    = ast.MustParseRef("data.topokeeper.exclude")
	answerVar     = ast.Var("answer")
)

func newRuleDocument(pkg ast.Ref, name string) ruleDocument {
	ref := pkg.Append(ast.StringTerm(name))
	query := ast.NewBody(ast.Equality.Expr(ast.NewTerm(ref), ast.NewTerm(answerVar)))
	return ruleDocument{name: name, ref: ref, query: query}
}

// findRules returns the rules in order of id, and refuses what would otherwise be silently ignored.
func findRules(modules map[string]*ast.Module) ([]*Rule, error) {
	packages := map[string][]*ast.Module{}
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		key := modules[name].Package.Path.String()
		packages[key] = append(packages[key], modules[name])
	}
	rules := map[string]*Rule{}
	for _, key := range slices.Sorted(maps.Keys(packages)) {
		rule, err := ruleOfPackage(packages[key])
		if err != nil {
			return nil, err
		}
		if rule == nil {
			continue
		}
		if other := rules[rule.ID]; other != nil {
			return nil, fmt.Errorf("%s: the id %s is also that of %s; rename one package", rule.Source, rule.ID, other.Source)
		}
		rules[rule.ID] = rule
	}
	return slices.SortedFunc(maps.Values(rules), func(a, b *Rule) int { return cmp.Compare(a.ID, b.ID) }), nil
}

func isBuiltinModule(m *ast.Module) bool {
	return strings.HasPrefix(m.Package.Location.File, builtinPrefix)
}

// ruleOfPackage returns nil for a package that is not a rule.
func ruleOfPackage(modules []*ast.Module) (*Rule, error) {
	pkg := modules[0].Package
	if pkg.Path.Equal(excludeRef) {
		return nil, checkExcludePackage(modules)
	}
	builtin := slices.ContainsFunc(modules, isBuiltinModule)
	for _, m := range modules {
		if builtin && !isBuiltinModule(m) && pkg.Path.HasPrefix(topokeeperRef) {
			return nil, errorAt(m.Package.Location, "%s is built in; give yours another name, and turn a built-in rule off in the config", pkg)
		}
	}
	name := strings.Trim(pkg.Path[len(pkg.Path)-1].String(), `"`)
	if strings.HasSuffix(name, "_test") && len(definitions(modules, "deny", "warn")) == 0 {
		return nil, nil
	}
	if !pkg.Path.HasPrefix(rulesRef) || len(pkg.Path) != len(rulesRef)+1 {
		ours := pkg.Path.HasPrefix(topokeeperRef) && !pkg.Path.HasPrefix(libRef) || name == "main"
		if stray := definitions(modules, "deny", "warn", "resources", "pods"); ours && len(stray) > 0 {
			return nil, errorAt(pkg.Location, "%s in %s would never run; use package topokeeper.rules.<name> or topokeeper.exclude", stray[0].Head.Ref()[0], pkg)
		}
		return nil, nil
	}

	rule := &Rule{ID: strings.ReplaceAll(name, "_", "-"), Source: pkg.Location.File, location: pkg.Location}
	if builtin {
		rule.Source = BuiltinSource
	}
	for _, kind := range []string{"deny", "warn"} {
		found := definitions(modules, kind)
		if err := checkSets(found); err != nil {
			return nil, err
		}
		if len(found) > 0 {
			rule.documents = append(rule.documents, newRuleDocument(pkg.Path, kind))
		}
	}
	if len(rule.documents) == 0 {
		return nil, errorAt(pkg.Location, "%s has neither deny nor warn; add one, or move shared code to topokeeper.lib.%s", pkg, name)
	}
	return rule, rule.readMetadata(modules)
}

func definitions(modules []*ast.Module, names ...string) []*ast.Rule {
	var found []*ast.Rule
	for _, m := range modules {
		for _, r := range m.Rules {
			if slices.Contains(names, r.Head.Ref()[0].String()) {
				found = append(found, r)
			}
		}
	}
	return found
}

// checkSets refuses definitions that plainly are not sets. Evaluation catches the rest.
func checkSets(rules []*ast.Rule) error {
	for _, r := range rules {
		if head := r.Head; len(head.Args) > 0 || len(head.Ref()) == 1 && head.Value != nil && ast.IsScalar(head.Value.Value) {
			return errorAt(r.Location, "%[1]s must be a set of strings; write `%[1]s contains x if { ... }`", head.Ref()[0])
		}
	}
	return nil
}

func (r *Rule) readMetadata(modules []*ast.Module) error {
	// Bind is left out: it is newer than many rules, which were not written for it.
	r.declared = map[input.Point]input.Action{input.AtNode: input.Deny, input.AtAudit: input.Deny, input.AtWebhook: input.Deny, input.AtCLI: input.Deny}
	for _, m := range modules {
		for _, metadata := range m.Annotations {
			listed, hasAt := metadata.Custom["at"]
			if metadata.Scope != "package" {
				if hasAt {
					return errorAt(metadata.Location, "custom.at has no effect here; move it to the METADATA above the package line")
				}
				continue
			}
			r.Title, r.Description = metadata.Title, strings.TrimSpace(metadata.Description)
			if !hasAt {
				continue
			}
			points, ok := listed.(map[string]any)
			if !ok {
				return errorAt(metadata.Location, "custom.at must map points to actions, such as {node: deny, audit: warn}")
			}
			clear(r.declared)
			r.customAt = metadata.Location
			for _, point := range slices.Sorted(maps.Keys(points)) {
				action := input.Action(fmt.Sprint(points[point]))
				if !slices.Contains(config.Points, input.Point(point)) {
					return errorAt(metadata.Location, "unknown point %q in custom.at; use %s", point, config.Alternatives(config.Points))
				}
				if !slices.Contains(config.Actions, action) {
					return errorAt(metadata.Location, "unknown action %q in custom.at; use %s", action, config.Alternatives(config.Actions))
				}
				r.declared[input.Point(point)] = action
			}
		}
	}
	return nil
}
