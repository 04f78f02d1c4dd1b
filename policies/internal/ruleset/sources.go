package ruleset

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// builtinPrefix starts the names of the embedded modules.
const builtinPrefix = "builtin:"

// Sources is all the text that a set is compiled from, besides the built-in rules. Its JSON is saved as the last good set.
type Sources struct {
	Dir        string       `json:"dir,omitempty"`
	Files      source.Files `json:"files,omitempty"`
	ConfigFile string       `json:"configFile,omitempty"`
	Config     string       `json:"config,omitempty"`
	// Bundles has an entry for each bundle in OPA's configuration, which is nil until it arrives.
	Bundles map[string]source.Files `json:"bundles,omitempty"`
	// BundleRevisions holds the revision in each bundle's manifest.
	BundleRevisions map[string]string `json:"bundleRevisions,omitempty"`
	// Skipped has a warning for each file that was left out.
	Skipped []string `json:"-"`
	// Fallback says that the user's files were broken and are left out.
	Fallback bool `json:"-"`
	// Live makes it a warning, and no error, for the config to name a rule or point that is not there.
	// A server that refused the set would go on enforcing the rule that was just removed.
	Live bool `json:"-"`
}

// Complete says that no rules are missing.
func (s Sources) Complete() bool {
	return !s.Fallback && !slices.ContainsFunc(slices.Collect(maps.Values(s.Bundles)), func(files source.Files) bool { return files == nil })
}

// modules returns the text of each module by the name that errors give it. Users' tests are left out unless asked for.
func (s *Set) modules(tests bool) (source.Files, error) {
	texts, err := builtinModules(s.builtins, false)
	if err != nil {
		return nil, err
	}
	// An empty list needs no rule, and a set with no exclude rules costs the agent nothing.
	if len(s.Config.ResourceExclude) == 0 {
		delete(texts, builtinPrefix+"exclude/resources.rego")
	}
	if len(s.Config.PodExclude) == 0 {
		delete(texts, builtinPrefix+"exclude/pods.rego")
	}
	for name, text := range s.Sources.Files {
		if path.Ext(name) == ".rego" && (tests || !IsTest(name)) {
			texts[s.Sources.fileName(name)] = text
		}
	}
	for bundle, files := range s.Sources.Bundles {
		for name, text := range files {
			if path.Ext(name) == ".rego" && !IsTest(name) {
				texts[bundleFileName(bundle, name)] = text
			}
		}
	}
	return texts, nil
}

func (s Sources) fileName(name string) string {
	return filepath.Join(s.Dir, filepath.FromSlash(name))
}

func bundleFileName(bundle, name string) string { return "bundle:" + bundle + "/" + name }

// IsTest says whether a file holds Rego tests.
func IsTest(name string) bool { return strings.HasSuffix(name, "_test.rego") }

func builtinModules(builtins fs.FS, tests bool) (source.Files, error) {
	texts := source.Files{}
	for name, text := range schemaScopes {
		texts[builtinPrefix+name] = text
	}
	return texts, fs.WalkDir(builtins, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".rego" || IsTest(name) && !tests {
			return err
		}
		data, err := fs.ReadFile(builtins, name)
		texts[builtinPrefix+name] = string(data)
		return err
	})
}

// revision is the same wherever the files are mounted, and changes with the built-in rules too.
func (s Sources) revision(modules source.Files) string {
	hash := sha256.New()
	parts := []source.Files{modules, s.Files, {"config": s.Config}}
	for _, bundle := range slices.Sorted(maps.Keys(s.Bundles)) {
		parts = append(parts, s.Bundles[bundle])
	}
	for i, files := range parts {
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if !IsTest(name) && (i > 0 || strings.HasPrefix(name, builtinPrefix)) {
				fmt.Fprintf(hash, "%d %q %d\n%s", i, name, len(files[name]), files[name])
			}
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:6])
}
