// Command typecheck reports whether the program and all it imports would compile for other systems:
//
//	go run ./test/typecheck darwin/arm64 windows/amd64
//
// It takes seconds where a cross-compile takes minutes, as it generates no code.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

func main() {
	log.SetFlags(0)
	var group errgroup.Group
	for _, platform := range os.Args[1:] {
		group.Go(func() error {
			if err := check(platform, "./cmd/topokeeper"); err != nil {
				return fmt.Errorf("%s: %w", platform, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		log.Fatal(err)
	}
}

// listed is a package as `go list` prints it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
}

type importer func(path string) *types.Package

func (i importer) Import(path string) (*types.Package, error) { return i(path), nil }

func check(platform, program string) error {
	system, arch, _ := strings.Cut(platform, "/")
	list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap", program)
	list.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return err
	}
	positions := token.NewFileSet()
	checked := map[string]*types.Package{"unsafe": types.Unsafe}
	// go list prints each package after those that it imports.
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var pkg listed
		if err := decoder.Decode(&pkg); err != nil {
			return err
		}
		if checked[pkg.ImportPath] != nil {
			continue
		}
		files := make([]*ast.File, len(pkg.GoFiles))
		for i, name := range pkg.GoFiles {
			if files[i], err = parser.ParseFile(positions, filepath.Join(pkg.Dir, name), nil, parser.SkipObjectResolution); err != nil {
				return err
			}
		}
		var faults error
		config := types.Config{
			Importer: importer(func(path string) *types.Package { return checked[cmp.Or(pkg.ImportMap[path], path)] }),
			Sizes:    types.SizesFor("gc", arch),
			Error:    func(err error) { faults = errors.Join(faults, err) },
		}
		if checked[pkg.ImportPath], err = config.Check(pkg.ImportPath, positions, files, nil); err != nil {
			return faults
		}
	}
	return nil
}
