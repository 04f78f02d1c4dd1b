package policies

import (
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"

	"github.com/topokeeper/topokeeper/policies/internal/remote"
	"github.com/topokeeper/topokeeper/policies/internal/source"
)

//go:embed rules lib exclude
var builtinFiles embed.FS

// builtinPrefix starts the names of the embedded modules.
const builtinPrefix = "builtin:"

// policySources is all the text that a set is compiled from, besides the built-in rules. It is saved as the last good set.
type policySources struct {
	Dir        string       `json:"dir,omitempty"`
	Files      source.Files `json:"files,omitempty"`
	ConfigFile string       `json:"configFile,omitempty"`
	Config     string       `json:"config,omitempty"`
	// Bundles has an entry for each bundle in OPA's configuration, which is nil until it arrives.
	Bundles map[string]remote.Bundle `json:"bundles,omitempty"`
	// fallback says that the user's files were broken and are left out.
	fallback bool
}

// complete says that no rules are missing. If some are, the config may name a rule that is not there.
func (s policySources) complete() bool {
	return !s.fallback && len(s.missingBundles()) == 0
}

// policySet is a compiled set of rules with its settings. Only its breakers ever change.
type policySet struct {
	sources  policySources
	revision string
	settings *settings
	compiler *ast.Compiler
	store    storage.Store
	rules    []*compiledRule
	at       map[Point][]*compiledRule
	exclude  []*compiledRule
	// readsPods says that exclusions name pods or depend on them.
	readsPods bool
}

func compileSet(sources policySources) (*policySet, error) {
	settings, err := parseSettings(sources.ConfigFile, sources.Config)
	if err != nil {
		return nil, err
	}
	texts, err := sources.modules(settings, false)
	if err != nil {
		return nil, err
	}
	if err := checkRegoSize(texts); err != nil {
		return nil, err
	}
	modules, err := parseModules(texts)
	if err != nil {
		return nil, err
	}
	set := &policySet{sources: sources, revision: sources.revision(texts), settings: settings}
	if set.rules, err = findRules(modules); err != nil {
		return nil, err
	}
	if set.store, err = sources.data(settings); err != nil {
		return nil, err
	}
	if set.compiler, err = restrictedCompiler(); err != nil {
		return nil, err
	}
	if set.compiler.WithPathConflictsCheck(hasData(set.store)).Compile(modules); set.compiler.Failed() {
		return nil, explainRego(set.compiler.Errors)
	}
	if err := set.arrange(); err != nil {
		return nil, err
	}
	set.arrangeExclusions()
	return set, nil
}

// modules returns the text of each module by the name that errors give it. Users' tests are left out unless asked for.
func (s policySources) modules(settings *settings, tests bool) (source.Files, error) {
	texts, err := builtinModules(false)
	if err != nil {
		return nil, err
	}
	// An empty list needs no rule, and a set with no exclude rules costs the agent nothing.
	if len(settings.resourceExclude) == 0 {
		delete(texts, builtinPrefix+"exclude/resources.rego")
	}
	if len(settings.podExclude) == 0 {
		delete(texts, builtinPrefix+"exclude/pods.rego")
	}
	for name, text := range s.Files {
		if path.Ext(name) == ".rego" && (tests || !isRegoTest(name)) {
			texts[s.fileName(name)] = text
		}
	}
	for bundle, files := range s.Bundles {
		for name, text := range files {
			if path.Ext(name) == ".rego" && !isRegoTest(name) {
				texts[bundleFileName(bundle, name)] = text
			}
		}
	}
	return texts, nil
}

func (s policySources) fileName(name string) string {
	return filepath.Join(s.Dir, filepath.FromSlash(name))
}

func bundleFileName(bundle, name string) string { return "bundle:" + bundle + "/" + name }

func isRegoTest(name string) bool { return strings.HasSuffix(name, "_test.rego") }

func builtinModules(tests bool) (source.Files, error) {
	texts := source.Files{}
	for name, text := range schemaScopes {
		texts[builtinPrefix+name] = text
	}
	return texts, fs.WalkDir(builtinFiles, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".rego" || isRegoTest(name) && !tests {
			return err
		}
		data, err := builtinFiles.ReadFile(name)
		texts[builtinPrefix+name] = string(data)
		return err
	})
}

// revision is the same wherever the files are mounted, and changes with the built-in rules too.
func (s policySources) revision(modules source.Files) string {
	hash := sha256.New()
	parts := []source.Files{modules, s.Files, {"config": s.Config}}
	for _, bundle := range slices.Sorted(maps.Keys(s.Bundles)) {
		parts = append(parts, s.Bundles[bundle])
	}
	for i, files := range parts {
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if !isRegoTest(name) && (i > 0 || strings.HasPrefix(name, builtinPrefix)) {
				fmt.Fprintf(hash, "%d %q %d\n%s", i, name, len(files[name]), files[name])
			}
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:6])
}

// maxRegoBytes bounds users' Rego, which takes about a hundred times its size to compile.
const maxRegoBytes = 256 << 10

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
	if size > maxRegoBytes {
		return fmt.Errorf("%s: with the other files, more than the limit of %d KiB of Rego; move long lists to a data file", largest, maxRegoBytes>>10)
	}
	return nil
}

func parseModules(texts source.Files) (map[string]*ast.Module, error) {
	options := ast.ParserOptions{ProcessAnnotation: true, RegoVersion: ast.RegoV1, Capabilities: restrictedCapabilities()}
	modules := map[string]*ast.Module{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if nesting(texts[name]) > maxRegoNesting {
			return nil, fmt.Errorf("%s: brackets nested past the limit of %d; close them, or split the expression", name, maxRegoNesting)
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

// maxRegoNesting is far below the parser's own limit, at which its stack alone is more than the agent may use.
const maxRegoNesting = 100

var stringOrComment = regexp.MustCompile("\"(?:\\\\.|[^\"\\\\\n])*\"|`[^`]*`|#.*")

func nesting(text string) (deepest int) {
	depth := 0
	for _, c := range stringOrComment.ReplaceAllString(text, "") {
		switch c {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth = max(depth-1, 0)
		}
		deepest = max(deepest, depth)
	}
	return deepest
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
			message += fmt.Sprintf("; in place of %s use %s", details.Ref[details.Pos], alternatives(fields))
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
