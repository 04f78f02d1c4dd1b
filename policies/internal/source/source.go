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

// ReadDir returns the Rego, JSON and YAML files under dir, but for the files and folders named in except.
// It also returns the directories that it entered, even when it fails.
func ReadDir(dir string, except ...string) (Files, []string, error) {
	r := &reader{root: dir, files: Files{}}
	for _, name := range except {
		if info, err := os.Stat(name); err == nil {
			r.except = append(r.except, info)
		}
	}
	// The kubelet swaps ..data in one step, and mends the visible links afterwards.
	if current, err := filepath.EvalSymlinks(filepath.Join(dir, "..data")); err == nil {
		r.dirs = append(r.dirs, dir)
		dir = current
	}
	err := r.walk(dir, "", 0)
	return r.files, r.dirs, err
}

type reader struct {
	root   string
	except []fs.FileInfo
	files  Files
	dirs   []string
	bytes  int
}

func (r *reader) walk(dir, prefix string, depth int) error {
	if depth > MaxDepth || len(r.dirs) > MaxFiles {
		return fmt.Errorf("%s: more than %d folders, or more than %d deep; look for a link that loops", r.root, MaxFiles, MaxDepth)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("%w; point --policy-dir at a folder of Rego files", err)
	}
	r.dirs = append(r.dirs, dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name, key := filepath.Join(dir, entry.Name()), path.Join(prefix, entry.Name())
		wanted := slices.Contains([]string{".rego", ".json", ".yaml", ".yml"}, path.Ext(key))
		info, err := os.Stat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist) && !wanted:
			continue
		case err != nil:
		case slices.ContainsFunc(r.except, func(other fs.FileInfo) bool { return os.SameFile(info, other) }):
		case info.IsDir():
			err = r.walk(name, key, depth+1)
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
	r.files[key] = content
	if r.bytes += len(content); r.bytes > MaxBytes || len(r.files) > MaxFiles {
		return fmt.Errorf("%s: more than the limit of %d MiB or %d files; keep only rules and their data there", r.root, MaxBytes>>20, MaxFiles)
	}
	if target, err := filepath.EvalSymlinks(name); err == nil && !slices.Contains(r.dirs, filepath.Dir(target)) {
		r.dirs = append(r.dirs, filepath.Dir(target))
	}
	return nil
}
