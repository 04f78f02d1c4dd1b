//go:build integration && linux

package release

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
)

const (
	module = "github.com/topokeeper/topokeeper"
	apiDir = released + "/api"
)

// publicPackage matches the packages whose exported names are promises, unless they are internal.
var publicPackage = regexp.MustCompile(`^` + module + `/(hardware|nrt|plugin|policies)(/|$)`)

func TestExportedGoNames(t *testing.T) {
	today, public := loadPackages(t)
	tags := facts{}
	for _, pkg := range public {
		addJSONNames(tags, pkg)
	}
	// apidiff does not look at struct tags, and these types are what commands and routes print.
	requireReleased(t, "json-names.txt", tags)

	if *record != "" {
		must(t, os.RemoveAll(apiDir))
		for _, pkg := range public {
			name := strings.ReplaceAll(strings.TrimPrefix(pkg.Path(), module+"/"), "/", "-")
			writeFile(t, filepath.Join(apiDir, name+".txt"), declarations(pkg))
		}
	}

	old := releasedPackages{others: today, loaded: map[string]*types.Package{}}
	files, err := os.ReadDir(apiDir)
	must(t, err)
	var pairs [][2]*types.Package
	for _, file := range files {
		path := module + "/" + strings.ReplaceAll(strings.TrimSuffix(file.Name(), ".txt"), "-", "/")
		before, err := old.Import(path)
		must(t, err)
		after, err := today.Import(path)
		must(t, err)
		undoMoves(before, after)
		pairs = append(pairs, [2]*types.Package{before, after})
	}
	for _, pair := range pairs {
		for _, change := range apidiff.Changes(pair[0], pair[1]).Changes {
			if !change.Compatible {
				t.Errorf("%s: %s", pair[0].Path(), change.Message)
			}
		}
	}
}

// loadPackages returns an importer of this checkout and its dependencies, and its public packages.
func loadPackages(t *testing.T) (types.Importer, []*types.Package) {
	t.Helper()
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./hardware/...", "./nrt/...", "./plugin/...", "./policies/...")
	list.Dir, list.Stderr = repoRoot, os.Stderr
	out, err := list.Output()
	must(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var public []*types.Package
	for _, path := range slices.Sorted(maps.Keys(exports)) {
		if publicPackage.MatchString(path) && !strings.Contains(path, "/internal") {
			pkg, err := compiled.Import(path)
			must(t, err)
			public = append(public, pkg)
		}
	}
	return compiled, public
}

// releasedPackages imports the public packages from the baseline, and any other as it is today.
type releasedPackages struct {
	others types.Importer
	loaded map[string]*types.Package
}

func (r releasedPackages) Import(path string) (*types.Package, error) {
	if !publicPackage.MatchString(path) || strings.Contains(path, "/internal") {
		return r.others.Import(path)
	}
	if pkg := r.loaded[path]; pkg != nil {
		return pkg, nil
	}
	fileSet := token.NewFileSet()
	name := strings.ReplaceAll(strings.TrimPrefix(path, module+"/"), "/", "-")
	file, err := parser.ParseFile(fileSet, filepath.Join(apiDir, name+".txt"), nil, 0)
	if err != nil {
		return nil, err
	}
	config := types.Config{Importer: r, IgnoreFuncBodies: true}
	r.loaded[path], err = config.Check(path, fileSet, []*ast.File{file}, nil)
	return r.loaded[path], err
}

// undoMoves puts each type that moved to another package, and left an alias behind, back where it was
// released. No caller can tell the difference, but apidiff would report every use of the type as changed.
func undoMoves(before, after *types.Package) {
	for _, name := range before.Scope().Names() {
		was, _ := before.Scope().Lookup(name).(*types.TypeName)
		is, _ := after.Scope().Lookup(name).(*types.TypeName)
		if was == nil || is == nil || was.IsAlias() || !is.IsAlias() {
			continue
		}
		if moved, ok := types.Unalias(is.Type()).(*types.Named); ok && strings.HasPrefix(moved.Obj().Pkg().Path(), module) {
			*moved.Obj() = *types.NewTypeName(token.NoPos, after, name, moved)
		}
	}
}

func addJSONNames(to facts, pkg *types.Package) {
	for _, name := range pkg.Scope().Names() {
		object, isType := pkg.Scope().Lookup(name).(*types.TypeName)
		if !isType || !object.Exported() {
			continue
		}
		fields, _ := object.Type().Underlying().(*types.Struct)
		for i := 0; fields != nil && i < fields.NumFields(); i++ {
			if key, _, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ","); key != "" {
				to.Insert(fmt.Sprintf("%s.%s.%s %s", pkg.Name(), name, fields.Field(i).Name(), key))
			}
		}
	}
}
