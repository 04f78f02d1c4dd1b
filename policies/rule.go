package policies

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/topokeeper/topokeeper/policies/internal/needs"
	"github.com/topokeeper/topokeeper/policies/internal/sandbox"
)

// Rule describes a loaded rule.
type Rule struct {
	ID          string `json:"id"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	// Source is "builtin", or the file that defines the rule.
	Source string `json:"source"`
	// At gives the strongest action at each point where the rule can run, with the config applied.
	At map[Point]Action `json:"at"`
}

const builtinSource = "builtin"

// compiledRule is a package under topokeeper.rules, or one of the two sets of topokeeper.exclude.
type compiledRule struct {
	Rule
	// defaults is what METADATA says of the rule's deny messages.
	defaults map[Point]Action
	// documents holds the rule's deny and warn, in that order, of which it may lack one.
	documents []ruleDocument
	breaker   sandbox.Breaker
}

// concerns is false if the rule plainly has nothing to say of the input.
func (r *compiledRule) concerns(input ast.Value) bool {
	return slices.ContainsFunc(r.documents, func(d ruleDocument) bool { return d.need.Met(input) })
}

type ruleDocument struct {
	name  string
	ref   ast.Ref
	query ast.Body
	need  needs.Need
	// actions is what becomes of the document's messages.
	actions map[Point]Action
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
	return ruleDocument{name: name, ref: ref, query: query, actions: map[Point]Action{}}
}

// findRules returns the rules in order of id, and refuses what would otherwise be silently ignored.
func findRules(modules map[string]*ast.Module) ([]*compiledRule, error) {
	packages := map[string][]*ast.Module{}
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		key := modules[name].Package.Path.String()
		packages[key] = append(packages[key], modules[name])
	}
	rules := map[string]*compiledRule{}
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
	return slices.SortedFunc(maps.Values(rules), func(a, b *compiledRule) int { return cmp.Compare(a.ID, b.ID) }), nil
}

func isBuiltinModule(m *ast.Module) bool {
	return strings.HasPrefix(m.Package.Location.File, builtinPrefix)
}

// ruleOfPackage returns nil for a package that is not a rule.
func ruleOfPackage(modules []*ast.Module) (*compiledRule, error) {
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

	rule := &compiledRule{Rule: Rule{ID: strings.ReplaceAll(name, "_", "-"), Source: pkg.Location.File, At: map[Point]Action{}}}
	if builtin {
		rule.Source = builtinSource
	}
	for _, document := range []string{"deny", "warn"} {
		found := definitions(modules, document)
		if err := checkSets(found); err != nil {
			return nil, err
		}
		if len(found) > 0 {
			rule.documents = append(rule.documents, newRuleDocument(pkg.Path, document))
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

func (r *compiledRule) readMetadata(modules []*ast.Module) error {
	r.defaults = map[Point]Action{AtNode: Deny, AtAudit: Deny, AtWebhook: Deny, AtCLI: Deny}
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
			clear(r.defaults)
			for _, point := range slices.Sorted(maps.Keys(points)) {
				action := Action(fmt.Sprint(points[point]))
				if !slices.Contains(allPoints, Point(point)) {
					return errorAt(metadata.Location, "unknown point %q in custom.at; use %s", point, alternatives(allPoints))
				}
				if !slices.Contains(ruleActions, action) {
					return errorAt(metadata.Location, "unknown action %q in custom.at; use %s", action, alternatives(ruleActions))
				}
				r.defaults[Point(point)] = action
			}
		}
	}
	return nil
}

// arrange applies the settings to the rules and groups them by point.
func (s *policySet) arrange() error {
	if err := s.checkRuleSettings(); err != nil {
		return err
	}
	for _, rule := range s.rules {
		// A user's rule is always evaluated, so that its errors always show.
		if rule.Source == builtinSource {
			for i := range rule.documents {
				rule.documents[i].need = needs.Of(s.compiler, rule.documents[i].ref)
			}
		}
		setting := s.settings.rules[rule.ID]
		for point, action := range rule.defaults {
			configured := cmp.Or(setting.at[point], setting.action)
			action = cmp.Or(configured, action)
			for _, document := range rule.documents {
				document.actions[point] = action
				if document.name == "warn" && action == Deny && configured != Deny {
					document.actions[point] = Warn
				}
			}
			rule.At[point] = rule.documents[0].actions[point]
		}
	}
	s.at = map[Point][]*compiledRule{}
	for _, point := range allPoints {
		// Built-in rules go first, so that they never wait behind a slow one.
		for _, builtin := range []bool{true, false} {
			for _, rule := range s.rules {
				if action, runs := rule.At[point]; runs && action != Off && (rule.Source == builtinSource) == builtin {
					s.at[point] = append(s.at[point], rule)
				}
			}
		}
	}
	return nil
}

func (s *policySet) checkRuleSettings() error {
	for _, id := range slices.Sorted(maps.Keys(s.settings.rules)) {
		setting := s.settings.rules[id]
		where := &ast.Location{File: s.sources.ConfigFile, Row: setting.line}
		i := slices.IndexFunc(s.rules, func(r *compiledRule) bool { return r.ID == id })
		if i < 0 && !s.sources.complete() {
			continue
		}
		if i < 0 {
			return errorAt(where, "unknown rule %q; an id is the package's last name with hyphens, and `topokeeper policy list` shows them all", id)
		}
		for _, point := range allPoints {
			if _, runs := s.rules[i].defaults[point]; !runs && cmp.Or(setting.at[point], Off) != Off {
				return errorAt(where, "rule %s does not run at %s; use %s", id, point, alternatives(slices.Sorted(maps.Keys(s.rules[i].defaults))))
			}
		}
	}
	return nil
}
