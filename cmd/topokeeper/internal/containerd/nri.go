// Package containerd turns NRI on in containerd's configuration files.
//
// The result holds for containerd 1.7 and 2.x alike, which read one file differently:
// 1.7 has NRI off by default, calls its table "nri" in a file with no version, and
// lets an imported file's table replace the whole of the importer's.
package containerd

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/topokeeper/topokeeper/internal/text"
)

const (
	// DefaultConfig is the file that containerd reads, and runs without.
	DefaultConfig = "/etc/containerd/config.toml"

	nri, shortNRI = "io.containerd.nri.v1.nri", "nri"
	newestVersion = 4
	maxFileBytes  = 1 << 20
	byteOrderMark = "\uFEFF"
)

// Change is the new content of one file. Old is nil if the file does not exist.
type Change struct {
	Path     string
	Old, New []byte
}

// EnableNRI returns the changes that turn NRI on in the file at path and those that it imports.
func EnableNRI(path string) ([]Change, error) {
	var changes []Change
	var version int64
	files := []string{filepath.Clean(path)}
	for i := 0; i < len(files); i++ {
		file := files[i]
		old, err := readFile(file)
		if err != nil && (file != DefaultConfig || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
		source, hasMark := bytes.CutPrefix(old, []byte(byteOrderMark))
		d, err := parse(source)
		if err == nil && i == 0 {
			version, err = d.version()
		}
		if err == nil {
			err = d.enable(version, i > 0)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if !bytes.Equal(d.text, source) {
			if err := refuseGenerated(file, source); err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			if hasMark {
				d.text = append([]byte(byteOrderMark), d.text...)
			}
			changes = append(changes, Change{Path: file, Old: old, New: d.text})
		}
		imported, err := d.imports(filepath.Dir(file))
		if err != nil {
			return nil, fmt.Errorf("%s: imports: %w", file, err)
		}
		for _, name := range imported {
			if !slices.ContainsFunc(files, func(seen string) bool { return sameFile(seen, name) }) {
				files = append(files, name)
			}
		}
	}
	return changes, nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than 1 MiB; check that it is containerd's configuration", path)
	}
	return data, err
}

func parse(source []byte) (*document, error) {
	values, err := decode(source)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		err = fmt.Errorf("line %d: %w", line, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; the file must be TOML in UTF-8, and not a template", text.ExplainSyntax(err, string(source)))
	}
	if values["crio"] != nil {
		return nil, errors.New("this is CRI-O's configuration; copy deploy/runtime/crio.conf to /etc/crio/crio.conf.d instead")
	}
	return &document{text: source, values: values}, nil
}

// version returns the format of the main file. One with no settings is given the oldest format that is not deprecated.
func (d *document) version() (int64, error) {
	if len(d.values) == 0 {
		d.values["version"] = int64(2)
		line := "version = 2" + d.newline()
		if err := d.apply([]string{"version"}, []splice{{len(d.text), len(d.text), line}, {len(d.text), len(d.text), d.newline() + line}}); err != nil {
			return 0, err
		}
	}
	version, ok := d.values["version"].(int64)
	if !ok && d.values["version"] != nil || version < 0 || version > newestVersion {
		return 0, fmt.Errorf("version = %#v is not a format from 1 to %d; edit the file by hand", d.values["version"], newestVersion)
	}
	return max(version, 1), nil
}

// enable edits one file of a configuration whose main file has the given version.
func (d *document) enable(version int64, imported bool) error {
	names := []string{nri}
	if version == 1 {
		names = append(names, shortNRI)
	}
	for _, name := range names {
		if err := d.remove("disabled_plugins", name); err != nil {
			return err
		}
		// Only containerd 2 reads a version above 2, and it needs no setting.
		required := version <= 2 && (!imported || lookup(d.values, "plugins", name) != nil)
		for _, key := range []string{"disable", "disable_connections"} {
			if lookup(d.values, "plugins", name, key) != nil || required && key == "disable" {
				if err := d.setFalse("plugins", name, key); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// imports returns the files that containerd would read after this one, which is in dir.
func (d *document) imports(dir string) (files []string, _ error) {
	patterns, _ := d.values["imports"].([]any)
	for _, value := range patterns {
		pattern, ok := value.(string)
		if !ok {
			return nil, fmt.Errorf("%v is not a path", value)
		}
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(dir, pattern)
		}
		matches := []string{pattern}
		if strings.Contains(pattern, "*") {
			var err error
			if matches, err = filepath.Glob(pattern); err != nil {
				return nil, err
			}
		}
		files = append(files, matches...)
	}
	return files, nil
}
