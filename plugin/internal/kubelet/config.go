package kubelet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/nrt"
)

// Config is the kubelet's configuration, as far as placement depends on it.
type Config struct {
	nrt.Kubelet
	// Reconcile is how often the CPU manager corrects containers' cpusets.
	Reconcile metav1.Duration `json:"cpuManagerReconcilePeriod"`
	// Note says why the source is not the one that was asked for.
	Note string `json:"-"`

	// modified is when its files last changed. It is zero if it came from configz.
	modified time.Time
}

// DefaultReconcile is the kubelet's default for [Config.Reconcile].
const DefaultReconcile = 10 * time.Second

func (c *Config) fromFiles() bool { return !c.modified.IsZero() }

// findConfiguration returns, as JSON, the KubeletConfiguration in a file or in configz's answer.
func findConfiguration(data []byte) ([]byte, error) {
	data, err := text.Decode(data)
	if err != nil {
		return nil, err
	}
	documents := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096)
	for {
		var document json.RawMessage
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return nil, errors.New("it holds no KubeletConfiguration")
		} else if err != nil {
			return nil, text.ExplainYAML(err, string(data))
		}
		var head struct {
			Kind    string          `json:"kind"`
			Wrapped json.RawMessage `json:"kubeletconfig"`
		}
		if len(document) == 0 {
			continue
		}
		if err := json.Unmarshal(document, &head); err != nil {
			return nil, err
		}
		if head.Wrapped != nil {
			return head.Wrapped, nil
		}
		if head.Kind == "KubeletConfiguration" {
			return document, nil
		}
	}
}

// decodeConfig applies the kubelet's defaults, and refuses what a kubelet would not start with.
func decodeConfig(document []byte, source string) (Config, error) {
	var c Config
	// Like the kubelet's, this decoder ignores a key in the wrong case.
	if err := utiljson.Unmarshal(document, &c); err != nil {
		return Config{}, fmt.Errorf("%s: %w", source, err)
	}
	c.Source = source
	c.Reconcile.Duration = cmp.Or(c.Reconcile.Duration, DefaultReconcile)
	for _, field := range []struct {
		key     string
		value   *string
		allowed []string // The first is the default.
	}{
		{"topologyManagerPolicy", &c.TopologyPolicy, []string{"none", "best-effort", "restricted", "single-numa-node"}},
		{"topologyManagerScope", &c.TopologyScope, []string{"container", "pod"}},
		{"cpuManagerPolicy", &c.CPUPolicy, []string{"none", "static"}},
		{"memoryManagerPolicy", &c.MemoryPolicy, []string{"None", "Static"}},
	} {
		if *field.value = cmp.Or(*field.value, field.allowed[0]); !slices.Contains(field.allowed, *field.value) {
			return Config{}, fmt.Errorf("%s: %s is %q, not one of %q", source, field.key, *field.value, field.allowed)
		}
	}
	return c, nil
}

// readConfigFiles merges a main file and a directory of drop-ins as the kubelet does: in lexical
// order, each as a JSON merge patch. Main may be a directory too, and dropIns may be empty or missing.
func readConfigFiles(main, dropIns string) (Config, error) {
	paths, modified, err := listConfigFiles(main)
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s: no *.conf file in this directory", main)
	}
	if err != nil {
		return Config{}, err
	}
	source := main
	if dropIns != "" {
		more, changed, err := listConfigFiles(dropIns)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Config{}, err
		}
		paths, modified, source = append(paths, more...), later(modified, changed), main+" and "+dropIns
	}

	merged := []byte("{}")
	for _, path := range paths {
		data, err := readFile(path)
		if err != nil {
			return Config{}, err
		}
		if data, err = findConfiguration(data); err == nil {
			merged, err = jsonpatch.MergePatch(merged, data)
		}
		if err != nil {
			return Config{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	config, err := decodeConfig(merged, source)
	config.modified = modified
	return config, err
}

// listConfigFiles returns path if it is a file, and otherwise each *.conf under it.
// Modified covers the directories too, since removing a drop-in is a change.
func listConfigFiles(path string) (paths []string, modified time.Time, err error) {
	path = filepath.Clean(path)
	if _, err := os.Stat(path); err != nil {
		return nil, modified, err
	}
	parent := filepath.Dir(path)
	err = fs.WalkDir(os.DirFS(parent), filepath.Base(path), func(name string, entry fs.DirEntry, err error) error {
		name = filepath.Join(parent, name)
		if err != nil || !entry.IsDir() && name != path && filepath.Ext(name) != ".conf" {
			return err
		}
		if !entry.IsDir() {
			paths = append(paths, name)
		}
		if info, err := os.Stat(name); err == nil { // Reading the file reports a failure.
			modified = later(modified, info.ModTime())
		}
		return nil
	})
	return paths, modified, err
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
