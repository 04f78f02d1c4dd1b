// Package source reads and watches the files that policy is made from.
// It follows symbolic links and skips hidden names, which is what a ConfigMap volume needs.
package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/internal/text"
)

// The limits on a policy directory. MaxBytes is also the most that a ConfigMap holds.
const (
	MaxBytes = 1 << 20
	MaxFiles = 1000
	MaxDepth = 16
)

// Files maps a slash-separated path to the file's text.
type Files map[string]string

// ReadFile returns the text of a file of at most [MaxBytes].
func ReadFile(name string) (string, error) {
	// Opening a named pipe would wait for a writer.
	if info, err := os.Stat(name); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s: not a regular file; name the file itself", name)
	}
	f, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > MaxBytes {
		return "", fmt.Errorf("%s: larger than the limit of %d MiB; make it smaller", name, MaxBytes>>20)
	}
	if data, err = text.Decode(data); err != nil {
		return "", fmt.Errorf("%s: %w; save it as UTF-8", name, err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), nil
}

// Optional says that a file's extension has capitals. The first release ignored such files, so a bad one must not refuse a set.
func Optional(name string) bool { return path.Ext(name) != strings.ToLower(path.Ext(name)) }

// Tree is what was read from a policy directory.
type Tree struct {
	Files Files
	// Skipped says why each [Optional] file is not among the Files.
	Skipped []string
	// Dirs are the directories that were entered, even when reading failed.
	Dirs []string
}

// ReadDir reads the Rego, JSON and YAML files under dir, but for the files and folders named in except.
func ReadDir(dir string, except ...string) (Tree, error) {
	r := &reader{root: dir, Tree: Tree{Files: Files{}}}
	for _, name := range except {
		if info, err := os.Stat(name); err == nil {
			r.except = append(r.except, info)
		}
	}
	// The kubelet swaps ..data in one step, and mends the visible links afterwards.
	if current, err := filepath.EvalSymlinks(filepath.Join(dir, "..data")); err == nil {
		r.Dirs = append(r.Dirs, dir)
		dir = current
	}
	err := r.walk(dir, "", 0)
	for _, file := range r.optional {
		if strings.EqualFold(path.Ext(file.key), ".rego") {
			r.Skipped = append(r.Skipped, file.name+": skipped; rename it to end in .rego")
		} else if err := r.add(file.name, file.key); err != nil {
			r.Skipped = append(r.Skipped, fmt.Sprintf("%s is skipped: %v", file.name, err))
		}
	}
	return r.Tree, err
}

type reader struct {
	root   string
	except []fs.FileInfo
	Tree
	// optional files are read last, so that they take no room from the others.
	optional []struct{ name, key string }
	bytes    int
}

func (r *reader) walk(dir, prefix string, depth int) error {
	if depth > MaxDepth || len(r.Dirs) > MaxFiles {
		return fmt.Errorf("%s: more than %d folders, or more than %d deep; look for a link that loops", r.root, MaxFiles, MaxDepth)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("%w; point --policy-dir at a folder of Rego files", err)
	}
	r.Dirs = append(r.Dirs, dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name, key := filepath.Join(dir, entry.Name()), path.Join(prefix, entry.Name())
		wanted := slices.Contains([]string{".rego", ".json", ".yaml", ".yml"}, strings.ToLower(path.Ext(key)))
		info, err := os.Stat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist) && (!wanted || Optional(key)):
			continue
		case err != nil:
		case slices.ContainsFunc(r.except, func(other fs.FileInfo) bool { return os.SameFile(info, other) }):
		case info.IsDir():
			err = r.walk(name, key, depth+1)
		case wanted && Optional(key):
			r.optional = append(r.optional, struct{ name, key string }{name, key})
		case wanted:
			err = r.add(name, key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) add(name, key string) error {
	content, err := ReadFile(name)
	if err != nil {
		return err
	}
	if r.bytes+len(content) > MaxBytes || len(r.Files) == MaxFiles {
		return fmt.Errorf("%s: more than the limit of %d MiB or %d files; keep only rules and their data there", r.root, MaxBytes>>20, MaxFiles)
	}
	r.Files[key], r.bytes = content, r.bytes+len(content)
	if target, err := filepath.EvalSymlinks(name); err == nil && !slices.Contains(r.Dirs, filepath.Dir(target)) {
		r.Dirs = append(r.Dirs, filepath.Dir(target))
	}
	return nil
}
