// Package manifest reads Kubernetes manifests as kubectl would, and runs rules on them.
// What cannot be read is reported, and the rest is read all the same.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/internal/jsonsize"
	"github.com/topokeeper/topokeeper/internal/text"
)

// The limits on one file.
const (
	maxFileBytes = 64 << 20
	maxDepth     = jsonsize.MaxDepth
	// Aliases may add aliasBaseBytes, and aliasFactor times the file's size.
	aliasBaseBytes = 8 << 20
	aliasFactor    = 10
	// A document may have baseSeparators, or one in every bytesPerSeparator if that is more. The base
	// allows for a ConfigMap of 1 MiB in which every other character is a comma.
	baseSeparators    = 600_000
	bytesPerSeparator = 5
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Object is one object of a manifest.
type Object struct {
	File  string
	Value map[string]any
	where position
	// compact is the object as JSON. If it is set, Value holds only what identifies the object.
	compact []byte
}

// compacted returns the object in a form that takes a tenth of the memory.
func (o Object) compacted() Object {
	o.compact, _ = json.Marshal(o.Value) // The converter gives only what JSON can hold.
	o.Value = map[string]any{
		"apiVersion": o.Value["apiVersion"], "kind": o.Value["kind"],
		"metadata": map[string]any{"name": o.metadata("name"), "namespace": o.metadata("namespace")},
	}
	return o
}

// whole undoes [Object.compacted].
func (o Object) whole() Object {
	if data := o.compact; data != nil {
		o.Value, o.compact = nil, nil
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		_ = decoder.Decode(&o.Value) // It was encoded above.
	}
	return o
}

// Problem is something that could not be checked. Line is 0 if it concerns the whole file.
type Problem struct {
	File  string
	Line  int
	Cause string
}

func (p Problem) Error() string {
	if p.Line == 0 {
		return p.File + ": " + p.Cause
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Cause)
}

// Read returns the objects in files, in folders and on standard input, in the order given.
func Read(paths []string, stdin io.Reader) ([]Object, []Problem) {
	return read(paths, stdin, false)
}

// ReadCompact is [Read] for large inputs that only a [Checker] will see.
// The Value of each object holds no more than its kind, name and namespace.
func ReadCompact(paths []string, stdin io.Reader) ([]Object, []Problem) {
	return read(paths, stdin, true)
}

func read(paths []string, stdin io.Reader, compact bool) ([]Object, []Problem) {
	r := reader{seen: map[string]bool{}, compact: compact}
	for _, path := range paths {
		if path == Stdin {
			r.stdin(stdin)
		} else if info, err := os.Stat(path); err == nil && info.IsDir() {
			r.folder(path)
		} else {
			r.file(path, true)
		}
	}
	if len(r.objects) == 0 && len(r.problems) == 0 {
		// A file of no bytes is what a failed export leaves.
		for _, name := range r.empty {
			r.fail(name, errors.New("the file is empty; check the command that wrote it"))
		}
	}
	return r.objects, r.problems
}

type reader struct {
	objects  []Object
	problems []Problem
	seen     map[string]bool
	empty    []string
	compact  bool
}

func (r *reader) fail(name string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	r.problems = append(r.problems, Problem{File: name, Cause: err.Error()})
}

// repeated keeps paths that overlap from giving every finding twice.
func (r *reader) repeated(path string) bool {
	path = filepath.Clean(path)
	seen := r.seen[path]
	r.seen[path] = true
	return seen
}

func (r *reader) stdin(stdin io.Reader) {
	// Nothing at all on a pipe mostly means that the command before it failed.
	if !r.repeated(Stdin) && r.stream(Stdin, stdin, true) {
		r.fail(Stdin, errors.New("standard input is empty; check the command that feeds it"))
	}
}

func (r *reader) folder(root string) {
	found := false
	// The separator makes WalkDir follow a root that is a link. The callback returns no error.
	top := root + string(filepath.Separator)
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			found = true
			r.fail(path, err)
		case path != top && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			found = true
			r.file(path, false)
		}
		return nil
	})
	if !found {
		r.fail(root, errors.New("the folder has no .yaml, .yml or .json file; name files with other endings one by one"))
	}
}

// file reads a file that was named, or else found in a folder, where other YAML and JSON may lie beside manifests.
func (r *reader) file(path string, named bool) {
	if r.repeated(path) {
		return
	}
	if info, err := os.Stat(path); !named && err == nil && !info.Mode().IsRegular() {
		return // Opening a pipe could wait for ever.
	}
	f, err := os.Open(path)
	if err != nil {
		r.fail(path, err)
		return
	}
	defer f.Close()
	if r.stream(path, f, named) {
		r.empty = append(r.empty, path)
	}
}

func (r *reader) stream(name string, from io.Reader, named bool) (empty bool) {
	data, err := io.ReadAll(io.LimitReader(from, maxFileBytes+1))
	if len(data) > maxFileBytes {
		err = fmt.Errorf("larger than the limit of %d MiB; split it", maxFileBytes>>20)
	}
	if err == nil {
		data, err = text.Decode(data)
	}
	if err != nil {
		r.fail(name, err)
		return false
	}
	objects, problems := (&parser{file: name, named: named, compact: r.compact}).parse(data)
	r.objects, r.problems = append(r.objects, objects...), append(r.problems, problems...)
	return len(data) == 0
}
