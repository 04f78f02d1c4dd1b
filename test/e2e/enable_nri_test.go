//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

// nriSettings is what a containerd makes of NRI's part of its configuration.
type nriSettings struct {
	Disable            bool
	DisableConnections bool   `toml:"disable_connections"`
	SocketPath         string `toml:"socket_path"`
	DefaultValidator   struct {
		Enable          bool
		RequiredPlugins []string `toml:"required_plugins"`
		Annotation      string   `toml:"tolerate_missing_plugins_annotation"`
	} `toml:"default_validator"`
}

// dumpNRI asks the lab's build of containerd "1.7" or "2", outside the node, and says whether a plugin could connect.
func dumpNRI(t *testing.T, version, config string) (settings nriSettings, on bool) {
	t.Helper()
	program := map[string]string{"1.7": "containerd-1.7/usr/bin/containerd", "2": "bin/containerd"}[version]
	var dump struct {
		Disabled []string `toml:"disabled_plugins"`
		Plugins  struct {
			NRI *nriSettings `toml:"io.containerd.nri.v1.nri"`
		}
	}
	out := mustRun(t, filepath.Join(os.Getenv("NUMA_LAB_SHARE"), "../..", program), "--config", config, "config", "dump")
	must(t, toml.Unmarshal([]byte(out), &dump))
	if dump.Plugins.NRI == nil {
		return settings, false
	}
	settings = *dump.Plugins.NRI
	return settings, !settings.Disable && !settings.DisableConnections && !slices.Contains(dump.Disabled, "io.containerd.nri.v1.nri")
}

func TestEnableNRISatisfiesContainerd(t *testing.T) {
	for name, tc := range map[string]struct{ main, imported, offIn string }{
		"empty":                 {offIn: "1.7"},
		"no version":            {main: "oom_score = 1\n", offIn: "1.7"},
		"no version, table off": {main: "[plugins.NRI]\ndisable = true\n", offIn: "1.7 2"},
		"version 2":             {main: "version = 2\r\n", offIn: "1.7"},
		"inline table":          {main: "version = 2\n[plugins]\nNRI = { disable_connections = true }\n", offIn: "1.7 2"},
		"empty inline table":    {main: "version = 2\n[plugins]\nNRI = {}\n", offIn: "1.7"},
		"empty inline parent":   {main: "version = 2\nplugins = {}\n", offIn: "1.7"},
		"dotted key":            {main: "version = 2\n[plugins]\nNRI.socket_path = '/s'\n", offIn: "1.7"},
		"disabled plugin":       {main: "version = 2\ndisabled_plugins = [NRI]\n", offIn: "1.7 2"},
		"an import hides the setting": {
			main:     "version = 2\nimports = ['imported.toml']\n[plugins.NRI]\ndisable = false\n",
			imported: "version = 2\n[plugins.NRI]\nsocket_path = '/s'\n", offIn: "1.7",
		},
		"an import turns it off": {
			main: "version = 3\nimports = ['imp*.toml']\n", imported: "version = 3\n[plugins.NRI]\ndisable = true\n", offIn: "2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			config := filepath.Join(dir, "config.toml")
			for file, text := range map[string]string{config: tc.main, filepath.Join(dir, "imported.toml"): tc.imported} {
				must(t, os.WriteFile(file, []byte(strings.ReplaceAll(text, "NRI", `"io.containerd.nri.v1.nri"`)), 0o644))
			}
			for _, version := range strings.Fields(tc.offIn) {
				if _, on := dumpNRI(t, version, config); on {
					t.Errorf("containerd %s had NRI on from the start", version)
				}
			}
			change := topokeeper(t, "enable-nri", config, "--write")
			for _, version := range []string{"1.7", "2"} {
				if version == "1.7" && strings.HasPrefix(tc.main, "version = 3") {
					continue
				}
				if _, on := dumpNRI(t, version, config); !on {
					t.Errorf("containerd %s has NRI off after:\n%s", version, change)
				}
			}
		})
	}
}

func TestRuntimeSnippets(t *testing.T) {
	const dir = repoRoot + "/deploy/runtime/"
	for version, file := range map[string]string{"1.7": "containerd-1.7.toml", "2": "containerd-2.toml"} {
		if settings, on := dumpNRI(t, version, dir+file); !on || settings.SocketPath != "/var/run/nri/nri.sock" {
			t.Errorf("%s gives %+v", file, settings)
		}
	}
	settings, on := dumpNRI(t, "2", dir+"containerd-fail-closed.toml")
	agent, err := agentPod()
	must(t, err)
	if v := settings.DefaultValidator; !on || !v.Enable || !slices.Equal(v.RequiredPlugins, []string{"topokeeper"}) || agent.Annotations[v.Annotation] != "true" {
		t.Errorf("failing closed gives %+v, and the agent has the annotations %v", settings, agent.Annotations)
	}
}
