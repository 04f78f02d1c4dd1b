// Package ruleset compiles one set of rules, with its data and its configuration, and evaluates it.
package ruleset

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"

	"github.com/topokeeper/topokeeper/policies/input"
	"github.com/topokeeper/topokeeper/policies/internal/config"
	"github.com/topokeeper/topokeeper/policies/internal/document"
	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// Set is a compiled set of rules. Only its rules' breakers ever change.
type Set struct {
	Sources  Sources
	Revision string
	Config   *config.Config
	Compiler *ast.Compiler
	Store    storage.Store
	// Rules are in order of id. At has those that may run at each point, in the order in which they are run.
	Rules []*Rule
	At    map[input.Point][]*Rule
	// Exclude holds the sets of topokeeper.exclude, and ExcludeReadsPods says that they name pods or depend on them.
	Exclude          []*Rule
	ExcludeReadsPods bool
	// Warnings are the likely mistakes that did not refuse the set. Each names its file and its fix.
	Warnings []string

	builtins fs.FS
}

// Compile builds a set from the built-in Rego and the user's sources.
func Compile(builtins fs.FS, sources Sources) (*Set, error) {
	set, err := compile(builtins, sources)
	if err == nil {
		return set, nil
	}
	// An optional data file that is good by itself can still hide a rule.
	required := sources
	required.Files = maps.Clone(sources.Files)
	maps.DeleteFunc(required.Files, func(name, _ string) bool { return source.Optional(name) })
	if len(required.Files) < len(sources.Files) {
		if set, retryErr := compile(builtins, required); retryErr == nil {
			set.warn(nil, "%s: the data files with capitals in their extension are skipped: %v", sources.Dir, err)
			return set, nil
		}
	}
	return nil, err
}

func compile(builtins fs.FS, sources Sources) (_ *Set, err error) {
	s := &Set{Sources: sources, Warnings: slices.Clone(sources.Skipped), builtins: builtins}
	if s.Config, err = config.Parse(sources.ConfigFile, sources.Config); err != nil {
		return nil, err
	}
	texts, err := s.modules(false)
	if err != nil {
		return nil, err
	}
	if err := checkRegoSize(texts); err != nil {
		return nil, err
	}
	s.Revision = sources.revision(texts)
	// The data goes first, so that the trees of its parser and of Rego's are not in memory together.
	if s.Store, err = s.loadData(); err != nil {
		return nil, err
	}
	modules, err := parseModules(texts)
	if err != nil {
		return nil, err
	}
	if s.Rules, err = findRules(modules); err != nil {
		return nil, err
	}
	if s.Compiler, err = restrictedCompiler(); err != nil {
		return nil, err
	}
	if s.Compiler.WithPathConflictsCheck(hasData(s.Store)).Compile(modules); s.Compiler.Failed() {
		return nil, explainRego(s.Compiler.Errors)
	}
	s.findSlips(modules)
	if err := s.checkConfig(); err != nil {
		return nil, err
	}
	s.arrange()
	s.arrangeExclusions()
	return s, nil
}

func (s *Set) warn(location *ast.Location, format string, args ...any) {
	s.Warnings = append(s.Warnings, errorAt(location, format, args...).Error())
}

// MaxRegoBytes bounds users' Rego, which takes about a hundred times its size to compile.
const MaxRegoBytes = 256 << 10

func checkRegoSize(texts source.Files) error {
	var size int
	var largest string
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if !strings.HasPrefix(name, builtinPrefix) {
			if size += len(texts[name]); len(texts[name]) > len(texts[largest]) {
				largest = name
			}
		}
	}
	if size > MaxRegoBytes {
		return fmt.Errorf("%s: with the other files, more than the limit of %d KiB of Rego; move long lists to a data file", largest, MaxRegoBytes>>10)
	}
	return nil
}

func parseModules(texts source.Files) (map[string]*ast.Module, error) {
	options := ast.ParserOptions{ProcessAnnotation: true, RegoVersion: ast.RegoV1, Capabilities: restrictedCapabilities()}
	modules := map[string]*ast.Module{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if err := document.CheckRego(texts[name]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		module, err := ast.ParseModuleWithOpts(name, texts[name], options)
		if err != nil {
			errs = append(errs, explainRego(err))
			continue
		}
		modules[name] = module
	}
	return modules, errors.Join(errs[:min(len(errs), maxRegoErrors)]...)
}

// forbiddenBuiltins reach the network, the environment or, through a schema's $ref, files.
var forbiddenBuiltins = []string{"http.send", "net.lookup_ip_addr", "opa.runtime", "json.match_schema", "json.verify_schema"}

func restrictedCapabilities() *ast.Capabilities {
	capabilities := ast.CapabilitiesForThisVersion()
	capabilities.Builtins = slices.DeleteFunc(capabilities.Builtins, func(b *ast.Builtin) bool {
		return slices.Contains(forbiddenBuiltins, b.Name)
	})
	// Nil would allow every host.
	capabilities.AllowNet = []string{}
	return capabilities
}

func restrictedCompiler() (*ast.Compiler, error) {
	schemas, err := inputSchemas()
	return ast.NewCompiler().WithCapabilities(restrictedCapabilities()).WithSchemas(schemas).WithUseTypeCheckAnnotations(true), err
}

const maxRegoErrors = 10

// explainRego puts each of OPA's errors on one line that starts with file and line, and adds the remedies that we know.
func explainRego(err error) error {
	list, ok := errors.AsType[ast.Errors](err)
	if one, single := errors.AsType[*ast.Error](err); !ok && single {
		list = ast.Errors{one}
	} else if !ok {
		return err
	}
	var errs []error
	for _, e := range list[:min(len(list), maxRegoErrors)] {
		message := e.Message
		if details, ok := e.Details.(*ast.RefErrInvalidDetail); ok && len(details.OneOf) > 0 {
			fields := make([]string, len(details.OneOf))
			for i, field := range details.OneOf {
				fields[i] = strings.Trim(field.String(), `"`)
			}
			message += fmt.Sprintf("; in place of %s use %s", details.Ref[details.Pos], config.Alternatives(fields))
		} else if _, quotesSource := e.Details.(*ast.ParserErrorDetail); e.Details != nil && !quotesSource {
			message += " (" + strings.Join(strings.Fields(strings.Join(e.Details.Lines(), "; ")), " ") + ")"
		}
		switch {
		case slices.Contains(forbiddenBuiltins, strings.TrimPrefix(e.Message, "undefined function ")):
			message += "; rules cannot reach the network, files or the environment, so put what they need in a data file"
		case strings.Contains(message, "conflicting rules data.topokeeper.exclude."):
			message += "; add to the set with `contains` in place of `:=`"
		case strings.Contains(message, "keyword is required"):
			message += "; convert the file with `opa fmt --v0-v1 -w`"
		}
		errs = append(errs, errorAt(e.Location, "%s", message))
	}
	return errors.Join(errs...)
}

func errorAt(location *ast.Location, format string, args ...any) error {
	if location == nil {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s:%d: %s", location.File, max(location.Row, 1), fmt.Sprintf(format, args...))
}
