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

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
}

// DefaultReconcile is the kubelet's default for [Config.Reconcile].
const DefaultReconcile = 10 * time.Second

// merge lays a KubeletConfiguration, or configz's answer, over c.
func (c *Config) merge(data []byte) error {
	data, err := text.Decode(data)
	if err != nil {
		return err
	}
	documents := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096)
	for {
		var document json.RawMessage
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return errors.New("it holds no KubeletConfiguration")
		} else if err != nil {
			return err
		}
		var head struct {
			Kind    string          `json:"kind"`
			Wrapped json.RawMessage `json:"kubeletconfig"`
		}
		if len(document) == 0 {
			continue
		}
		if err := json.Unmarshal(document, &head); err != nil {
			return err
		}
		if head.Wrapped != nil {
			return json.Unmarshal(head.Wrapped, c)
		}
		if head.Kind == "KubeletConfiguration" {
			return json.Unmarshal(document, c)
		}
	}
}

// complete applies the kubelet's defaults, and refuses what a kubelet would not start with.
func (c *Config) complete(source string) error {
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
			return fmt.Errorf("%s: %s is %q, not one of %q", source, field.key, *field.value, field.allowed)
		}
	}
	return nil
}

// readConfigFile reads one file, or a directory of drop-ins in the kubelet's order.
func readConfigFile(path string) (Config, error) {
	var config Config
	files := 0
	err := fs.WalkDir(os.DirFS(filepath.Dir(path)), filepath.Base(path), func(name string, entry fs.DirEntry, err error) error {
		name = filepath.Join(filepath.Dir(path), name)
		if err == nil && (entry.IsDir() || name != path && filepath.Ext(name) != ".conf") {
			return nil
		}
		files++
		data, err := readFile(name)
		if err == nil {
			if err = config.merge(data); err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
		return err
	})
	if err == nil && files == 0 {
		err = fmt.Errorf("%s: no *.conf file in this directory", path)
	}
	if err != nil {
		return Config{}, err
	}
	return config, config.complete(path)
}
