package containerd

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	toml10 "github.com/pelletier/go-toml" // Unlike v2 it refuses TOML 1.1. containerd 1.7 reads its configuration with it.
)

// In these texts NRI stands for the table's quoted name.
var expand = strings.NewReplacer("NRI", `"`+nri+`"`).Replace

var edits = map[string]struct{ old, want string }{
	"the table is added":             {"version = 2\n", "version = 2\n\n[plugins.NRI]\n  disable = false\n"},
	"a last line with no ending":     {"version = 2 # ours", "version = 2 # ours\n\n[plugins.NRI]\n  disable = false\n"},
	"an empty file gains a version":  {"# nothing", "# nothing\nversion = 2\n\n[plugins.NRI]\n  disable = false\n"},
	"no version needs both names":    {"root = '/r'\n", "root = '/r'\n\n[plugins.NRI]\n  disable = false\n\n[plugins.nri]\n  disable = false\n"},
	"version 3 has it on by default": {"version = 3\n", "version = 3\n"},
	"both switches are turned": {
		"version = 3\n[plugins.NRI]\ndisable=true # why\n\tdisable_connections =  true\n",
		"version = 3\n[plugins.NRI]\ndisable=false # why\n\tdisable_connections =  false\n",
	},
	"the key is added to its table": {
		"version = 2\n  [plugins.NRI] # mine\n    socket_path = '/s'\n[other]\ndisable = true\n",
		"version = 2\n  [plugins.NRI] # mine\n    disable = false\n    socket_path = '/s'\n[other]\ndisable = true\n",
	},
	"CRLF and a byte order mark stay": {
		"\uFEFFversion = 2\r\n[plugins.NRI]\r\n", "\uFEFFversion = 2\r\n[plugins.NRI]\r\n  disable = false\r\n",
	},
	"comments and strings are not settings": {
		"version = 2\n# [plugins.NRI]\nroot = '''\n[plugins.NRI]\ndisable = true'''\n",
		"version = 2\n# [plugins.NRI]\nroot = '''\n[plugins.NRI]\ndisable = true'''\n\n[plugins.NRI]\n  disable = false\n",
	},
	"only a sub-table is there": {
		"version = 2\n[plugins.NRI.default_validator]\nenable = true\n",
		"version = 2\n[plugins.NRI.default_validator]\nenable = true\n\n[plugins.NRI]\n  disable = false\n",
	},
	"a dotted key is turned": {"version = 2\nplugins.NRI.disable = true\n", "version = 2\nplugins.NRI.disable = false\n"},
	"a dotted key is added": {
		"version = 2\n[plugins]\n  NRI.socket_path = '/s'\n", "version = 2\n[plugins]\n  NRI.disable = false\n  NRI.socket_path = '/s'\n",
	},
	"an inline table is turned": {"version = 2\n[plugins]\nNRI = { disable = true }\n", "version = 2\n[plugins]\nNRI = { disable = false }\n"},
	"an inline table is added to": {
		"version = 2\n[plugins]\nNRI = { socket_path = '/s' }\n", "version = 2\n[plugins]\nNRI = { disable = false, socket_path = '/s' }\n",
	},
	"an empty inline table":         {"version = 2\n[plugins]\nNRI = {}\n", "version = 2\n[plugins]\nNRI = { disable = false }\n"},
	"an empty inline parent":        {"version = 2\nplugins = { }\n", "version = 2\nplugins = { NRI.disable = false }\n"},
	"a string for a boolean":        {"version = 3\n[plugins.NRI]\ndisable = \"false\"\n", "version = 3\n[plugins.NRI]\ndisable = false\n"},
	"the only disabled plugin":      {"version = 3\ndisabled_plugins = [NRI]\n", "version = 3\ndisabled_plugins = []\n"},
	"the first and last of several": {"version = 3\ndisabled_plugins = [NRI, 'a.b.c.d', NRI]\n", "version = 3\ndisabled_plugins = ['a.b.c.d']\n"},
}

func put(t testing.TB, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(expand(content)), 0o640); err != nil {
		t.Fatal(err)
	}
	return path
}

func content(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// enable writes the changes, checks that a second run finds none, and returns the backups.
func enable(t *testing.T, path string) (backups []string) {
	t.Helper()
	changes, err := EnableNRI(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, change := range changes {
		backup, err := change.Write(filepath.Dir(path))
		if err != nil {
			t.Fatal(err)
		}
		if got := content(t, backup); got != string(change.Old) {
			t.Errorf("the backup holds %q, want %q", got, change.Old)
		}
		backups = append(backups, backup)
	}
	if _, err := toml10.Load(strings.TrimPrefix(content(t, path), byteOrderMark)); err != nil {
		t.Errorf("%q is not TOML 1.0: %v", content(t, path), err)
	}
	if again, err := EnableNRI(path); len(again) > 0 || err != nil {
		t.Errorf("a second run gave %q, %v", again, err)
	}
	return backups
}

func TestEnableNRI(t *testing.T) {
	for name, tc := range edits {
		t.Run(name, func(t *testing.T) {
			path := put(t, filepath.Join(t.TempDir(), "config.toml"), tc.old)
			enable(t, path)
			if diff := cmp.Diff(expand(tc.want), content(t, path)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// Each way to write the plugins is combined with each way to disable NRI, and with each kind of line ending.
func TestEveryEditIsTOML10(t *testing.T) {
	tables := []string{"{}", "{ }", "{\t}", "{socket_path='/s'}", "{ disable = true }", "{ default_validator = {} }", "{ default_validator.enable = true }"}
	forms := []string{"plugins = {}", "plugins = { 'a.b.c.d' = {} }", "plugins.'a.b.c.d'.x = 1", "[plugins]", "[plugins.'a.b.c.d']", "[plugins.NRI] # last"}
	for _, table := range tables {
		forms = append(forms, "[plugins]\nNRI = "+table, "plugins.NRI = "+table+" # why", "plugins = { NRI = "+table+" }")
	}
	for _, form := range forms {
		for _, top := range []string{"", "version = 2\n", "version = 2\ndisabled_plugins = [\n  'a.b.c.d', # why\n  NRI\n]\n", "version = 2\ndisabled_plugins = [NRI,]\n"} {
			for _, newline := range []string{"\n", "\r\n"} {
				enable(t, put(t, filepath.Join(t.TempDir(), "config.toml"), strings.ReplaceAll(top+form, "\n", newline)))
			}
		}
	}
}

func TestGeneratedFiles(t *testing.T) {
	for header, want := range map[string]string{
		"\n# File generated by k3s. DO NOT EDIT. Use config.toml.tmpl instead.\n":                           "k3s rewrites this file at each start; put the NRI table from deploy/runtime in DIRconfig.toml.tmpl,",
		"\uFEFF# Ours\r\n\r\n  # File generated by rke2. DO NOT EDIT. Use config-v3.toml.tmpl instead.\r\n": "DIRconfig-v3.toml.tmpl",
		"\n# k0s_managed=true\n# This is a placeholder\n":                                                   "DIRcontainerd.d",
		"#\n# Ansible managed\n#\n":                                                            `says "# Ansible managed"`,
		"# Written by nodeup. Changes will be overwritten.\n":                                  "the template or tool that writes it",
		"# Generated with containerd config default\n":                                         "",
		"root = '/r'\n# Do not edit the next line\n":                                           "",
		"# File generated by k3s. DO NOT EDIT.\nplugins.NRI.disable = false # nothing to do\n": "",
	} {
		dir := t.TempDir()
		_, err := EnableNRI(put(t, filepath.Join(dir, "config.toml"), header+"version = 2\n"))
		want = strings.ReplaceAll(want, "DIR", dir+string(filepath.Separator))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", header, err, want)
		}
	}
}

func TestImports(t *testing.T) {
	dir := t.TempDir()
	main := put(t, filepath.Join(dir, "config.toml"), "version = 2\nimports = ['*/*']\n[plugins.NRI]\ndisable = false\n")
	put(t, filepath.Join(dir, "a/x.toml"), "version = 2\nimports = ['../config.toml']\n[plugins.NRI]\ndisable = true\n")
	put(t, filepath.Join(dir, "b/x.toml"), "version = 2\n[plugins.NRI]\nsocket_path = '/s'\n")
	put(t, filepath.Join(dir, "c/x.toml"), "version = 2\n")
	if backups := enable(t, main); len(backups) != 2 || backups[0] == backups[1] {
		t.Errorf("backups are %q, want two", backups)
	}
	for file, want := range map[string]bool{"a/x.toml": true, "b/x.toml": true, "c/x.toml": false} {
		if got := content(t, filepath.Join(dir, file)); strings.Contains(got, "disable = false") != want {
			t.Errorf("%s holds %q", file, got)
		}
	}
}

func TestWriteKeepsLinkAndMode(t *testing.T) {
	dir := t.TempDir()
	target, link := put(t, filepath.Join(dir, "real/config.toml"), "version = 2\n"), filepath.Join(dir, "config.toml")
	before, _ := os.Stat(target)
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	backups := enable(t, link)
	if _, err := os.Readlink(link); err != nil {
		t.Error(err)
	}
	for _, path := range []string{target, backups[0]} {
		if after, err := os.Stat(path); err != nil || after.Mode() != before.Mode() || os.SameFile(before, after) {
			t.Errorf("%s is %v, %v; want a new file of mode %v", path, after, err, before.Mode())
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"version = 2\n[plugins\n":     "config.toml: line 2",
		"{{ template \"base\" . }}\n": "not a template",
		"\xff\xfev\x00":               "UTF-8",
		"version =\u00a02\n":          "no-break space",
		"version = 5\n":               "not a format from 1 to 4",
		"version = '2'\n":             `version = "2"`,
		"version = 2\nplugins = 1\n":  "plugins is not a table",
		"[crio.nri]\n":                "CRI-O",
		"imports = ['gone.toml']\n":   "gone.toml",
		"# File generated by k3s. DO NOT EDIT. Use config.toml.tmpl instead.\nversion = 2\n": "k3s rewrites this file",
		strings.Repeat("\n", maxFileBytes+1):                                                 "larger than 1 MiB",
		"a = " + strings.Repeat("[", maxFileBytes-4):                                         "must be TOML",
	} {
		_, err := EnableNRI(put(t, filepath.Join(t.TempDir(), "config.toml"), text))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want an error with %q", text, err, want)
		}
	}
}

func FuzzEnable(f *testing.F) {
	for _, tc := range edits {
		f.Add([]byte(expand(tc.old)))
	}
	edit := func(text []byte) ([]byte, error) {
		d, err := parse(text)
		if err != nil {
			return nil, err
		}
		version, err := d.version()
		if err == nil {
			err = d.enable(version, false)
		}
		return d.text, err
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		once, err := edit(text)
		if err != nil {
			return
		}
		values, err := decode(once)
		if err != nil || lookup(values, "plugins", nri, "disable") == true {
			t.Fatalf("%q became %q: %v", text, once, err)
		}
		if twice, err := edit(once); err != nil || !bytes.Equal(once, twice) {
			t.Fatalf("%q became %q, then %q: %v", text, once, twice, err)
		}
	})
}
