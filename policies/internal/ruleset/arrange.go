package ruleset

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/policies/internal/config"
	"github.com/topokeeper/topokeeper/policies/internal/needs"
)

// arrange groups the rules by point.
func (s *Set) arrange() {
	s.At = map[input.Point][]*Rule{}
	// Built-in rules go first, so that they never wait behind a slow one.
	for _, builtin := range []bool{true, false} {
		for _, rule := range s.Rules {
			if (rule.Source == BuiltinSource) != builtin {
				continue
			}
			// A user's rule is always evaluated, so that its errors always show.
			for i := range rule.documents {
				if builtin {
					rule.documents[i].need = needs.Of(s.Compiler, rule.documents[i].ref)
				}
			}
			entry := s.Config.Rules[rule.ID]
			for _, point := range rule.Points() {
				onInScope := slices.ContainsFunc(entry.Scoped, func(scope config.Scope) bool { return cmp.Or(scope.For(point), input.Off) != input.Off })
				if onInScope || rule.Action(0, point, entry.For(point)) != input.Off {
					s.At[point] = append(s.At[point], rule)
				}
			}
		}
	}
}

// checkConfig finds the rules and points that the config names and the set lacks.
func (s *Set) checkConfig() error {
	var errs []error
	find := func(id string, where *ast.Location) *Rule {
		if i := slices.IndexFunc(s.Rules, func(r *Rule) bool { return r.ID == id }); i >= 0 {
			return s.Rules[i]
		}
		if s.Sources.Complete() {
			errs = append(errs, errorAt(where, "unknown rule %q; remove the entry, or use an id that `topokeeper policy list` shows, which is the package's last name with hyphens", id))
		}
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(s.Config.Rules)) {
		entry := s.Config.Rules[id]
		where := &ast.Location{File: s.Sources.ConfigFile, Row: entry.Line}
		rule := find(id, where)
		if rule == nil {
			continue
		}
		for _, scope := range append([]config.Scope{{Setting: entry.Setting}}, entry.Scoped...) {
			for _, point := range config.Points {
				if _, runs := rule.declared[point]; !runs && cmp.Or(scope.At[point], input.Off) != input.Off {
					errs = append(errs, errorAt(where, "rule %s does not run at %s; use %s", id, point, config.Alternatives(slices.Sorted(maps.Keys(rule.declared)))))
				}
			}
		}
	}
	for _, exception := range s.Config.Exceptions {
		find(exception.Rule, &ast.Location{File: s.Sources.ConfigFile, Row: exception.Line})
	}
	if !s.Sources.Live {
		return errors.Join(errs[:min(len(errs), maxRegoErrors)]...)
	}
	for _, err := range errs {
		s.warn(nil, "%v", err)
	}
	return nil
}

func checkExcludePackage(modules []*ast.Module) error {
	users := slices.DeleteFunc(slices.Clone(modules), func(m *ast.Module) bool { return isBuiltinModule(m) || len(m.Rules) == 0 })
	sets := definitions(users, "resources", "pods")
	if len(users) > 0 && len(sets) == 0 {
		return errorAt(users[0].Package.Location, "package topokeeper.exclude has neither resources nor pods; write `resources contains name if { ... }`")
	}
	return checkSets(sets)
}

func (s *Set) arrangeExclusions() {
	for _, name := range []string{"resources", "pods"} {
		document := newRuleDocument(excludeRef, name)
		if len(s.Compiler.GetRulesWithPrefix(document.ref)) == 0 {
			continue
		}
		rule := &Rule{ID: "exclude." + name, documents: []ruleDocument{document}}
		s.Exclude = append(s.Exclude, rule)
		fields := s.fieldsRead(rule)
		s.ExcludeReadsPods = s.ExcludeReadsPods || name == "pods" || slices.Contains(fields, "pods") || slices.Contains(fields, anyField)
	}
}
