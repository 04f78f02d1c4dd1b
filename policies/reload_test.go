package policies

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
)

func mustStartPolicy(t *testing.T, options Options) *Engine {
	t.Helper()
	e, err := Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { e.Close() })
	return e
}

func sayingRule(message string) string {
	return regoRule("a", fmt.Sprintf("deny contains %q", message))
}

// engineSays joins the messages about a container that the built-in rules pass.
func engineSays(t *testing.T, e *Engine) string {
	var messages []string
	for _, finding := range e.Decide(t.Context(), alignedInput()).Result.Findings {
		messages = append(messages, finding.Message)
	}
	return strings.Join(messages, " ")
}

func awaitSaying(t *testing.T, e *Engine, want string) {
	t.Helper()
	awaitPolicy(t, fmt.Sprintf("the message %q", want), func() bool { return engineSays(t, e) == want })
}

func TestReloadFollowsFiles(t *testing.T) {
	options := policyTree{"a.rego": sayingRule("one")}.options(t)
	options.ConfigFile = filepath.Join(t.TempDir(), "later.yaml")
	e := mustStartPolicy(t, options)
	if state := e.State(); !state.Ready || state.Err != nil || engineSays(t, e) != "one" {
		t.Fatalf("with no config file yet, got %+v", state)
	}
	for _, step := range []struct {
		files policyTree
		want  string
	}{
		{policyTree{"a.rego": sayingRule("two")}, "two"},
		{policyTree{"a.rego": regoRule("a", "deny contains data.new.word"), "new/a.yaml": "word: three"}, "three"},
		{policyTree{"new/a.yaml": "word: four"}, "four"},
	} {
		step.files.write(t, options.PolicyDir)
		awaitSaying(t, e, step.want)
	}
	policyTree{"later.yaml": "rules: {a: {action: off}}\ninformerMode: Shared"}.write(t, filepath.Dir(options.ConfigFile))
	awaitSaying(t, e, "")
	if got := e.State().InformerMode; got != "Shared" {
		t.Errorf("got informer mode %s", got)
	}
	if err := errors.Join(os.Remove(options.ConfigFile), os.RemoveAll(options.PolicyDir)); err != nil {
		t.Fatal(err)
	}
	awaitPolicy(t, "the folder missed", func() bool { return e.State().Err != nil })
	policyTree{"a.rego": sayingRule("five")}.write(t, options.PolicyDir)
	awaitSaying(t, e, "five")
}

// mountConfigMap updates dir in the kubelet's steps: a new folder, a swap of ..data, then the links and the old folder.
func mountConfigMap(t *testing.T, dir string, generation int, files policyTree) {
	t.Helper()
	in := func(name string) string { return filepath.Join(dir, name) }
	folder := fmt.Sprint("..", generation)
	files.write(t, in(folder))
	err := errors.Join(os.Symlink(folder, in("..data_tmp")), os.Rename(in("..data_tmp"), in("..data")))
	for name := range files {
		if linkErr := os.Symlink("..data/"+name, in(name)); !os.IsExist(linkErr) {
			err = errors.Join(err, linkErr)
		}
	}
	if err := errors.Join(err, os.RemoveAll(in(fmt.Sprint("..", generation-1)))); err != nil {
		t.Fatal(err)
	}
}

func TestReloadFollowsAConfigMap(t *testing.T) {
	dir := t.TempDir()
	generation := func(n int) policyTree {
		name := fmt.Sprint("r", n)
		return policyTree{
			name + ".rego": regoRule(name, "deny contains data."+name),
			"data.yaml":    fmt.Sprintf("%s: generation %d", name, n),
			"config.yaml":  fmt.Sprintf("rules: {%s: {action: warn}}", name),
		}
	}
	mountConfigMap(t, dir, 0, generation(0))
	e := mustStartPolicy(t, Options{PolicyDir: dir, ConfigFile: filepath.Join(dir, "config.yaml"), Timeout: offlineTimeout, OnReload: func(s State) {
		if s.Err != nil {
			t.Errorf("saw a mix of two generations: %v", s.Err)
		}
	}})
	for n := 1; n <= 3; n++ {
		mountConfigMap(t, dir, n, generation(n))
		awaitSaying(t, e, fmt.Sprint("generation ", n))
	}
}

func TestABrokenSetLeavesTheLastGoodOne(t *testing.T) {
	var reported atomic.Pointer[State]
	options := policyTree{"a.rego": sayingRule("good")}.options(t)
	options.StateDir, options.OnReload = t.TempDir(), func(s State) { reported.Store(&s) }
	e := mustStartPolicy(t, options)
	good := e.State().Revision
	check := func(e *Engine) {
		t.Helper()
		awaitPolicy(t, "a refusal", func() bool { return reported.Load().Err != nil })
		state := e.State()
		wantErrorText(t, state.Err, filepath.Join(options.PolicyDir, "0.rego")+":3:")
		if says := engineSays(t, e); !state.Ready || state.Revision != good || says != "good" || testutil.ToFloat64(e.metrics.reloads.WithLabelValues("failure")) == 0 {
			t.Errorf("got %+v, saying %q", state, says)
		}
	}
	policyTree{"0.rego": regoRule("b", "deny contains input.pdo")}.write(t, options.PolicyDir)
	policyTree{"a.rego": sayingRule("new")}.write(t, options.PolicyDir)
	check(e)
	e.Close()
	e = mustStartPolicy(t, options)
	check(e)

	if err := os.Remove(filepath.Join(options.PolicyDir, "0.rego")); err != nil {
		t.Fatal(err)
	}
	awaitSaying(t, e, "new")
	if err := e.State().Err; err != nil {
		t.Errorf("after the mend: %v", err)
	}
}

func TestWithNoGoodSetTheBuiltinsRun(t *testing.T) {
	for name, tc := range map[string]struct {
		files, state policyTree
		want         Action
	}{
		"broken Rego leaves the config in force": {files: policyTree{"a.rego": "}", "config.yaml": "rules: {a: {}, cpuset-drift: {action: deny}}"}, want: Deny},
		"broken config":                          {files: policyTree{"a.rego": sayingRule("no"), "config.yaml": "rule: {}"}, want: Warn},
		"damaged copy":                           {files: policyTree{"a.rego": "}"}, state: policyTree{lastGoodFile: `{"files`}, want: Warn},
	} {
		t.Run(name, func(t *testing.T) {
			options := tc.files.options(t)
			options.StateDir = t.TempDir()
			tc.state.write(t, options.StateDir)
			// The second start shows that a fallback is not saved as good.
			for range 2 {
				e, in := mustStartPolicy(t, options), alignedInput()
				in.Container.CPUs = []int{6}
				if got, state := e.Decide(t.Context(), in).Result, e.State(); got.Action != tc.want || len(got.Findings) != 1 || state.Ready || state.Err == nil {
					t.Errorf("got %+v in state %+v", got, state)
				}
			}
		})
	}
}

func TestRulesLoadThoughTheyCannotBeSaved(t *testing.T) {
	options := policyTree{"a.rego": sayingRule("one")}.options(t)
	options.StateDir = filepath.Join(options.ConfigFile, "not-a-folder")
	if e := mustStartPolicy(t, options); engineSays(t, e) != "one" || e.State().Err != nil {
		t.Errorf("got %+v", e.State())
	}
}

func TestRemovingARuleThatTheConfigNamesIsAWarning(t *testing.T) {
	options := policyTree{"a.rego": sayingRule("one"), "config.yaml": "rules: {a: {action: deny}}\nexceptions: [{rule: a, namespaces: [x], reason: y}]"}.options(t)
	e := mustStartPolicy(t, options)
	if err := os.Remove(filepath.Join(options.PolicyDir, "a.rego")); err != nil {
		t.Fatal(err)
	}
	awaitSaying(t, e, "")
	if warnings := e.Warnings(); e.State().Err != nil || len(warnings) != 2 || !strings.Contains(warnings[0], `config.yaml:1: unknown rule "a"; remove the entry`) {
		t.Errorf("got %+v and the warnings %q", e.State(), warnings)
	}
}

// The marker is what a process leaves that is killed while it compiles.
func TestASetThatKilledTheProcessIsNotLoadedAgain(t *testing.T) {
	options := policyTree{"a.rego": sayingRule("good")}.options(t)
	options.StateDir = t.TempDir()
	e := mustStartPolicy(t, options)
	e.Close()
	markerOfFiles := func() string {
		sources, _, err := readSources(options, true)
		data, _ := json.Marshal(sources)
		if err != nil {
			t.Fatal(err)
		}
		return markerName(data)
	}
	good := markerOfFiles()
	policyTree{"a.rego": sayingRule("fatal")}.write(t, options.PolicyDir)
	fatal := markerOfFiles()
	// One death is not held against the set that had loaded before.
	policyTree{good: "x", fatal: "x"}.write(t, options.StateDir)
	for range 2 {
		e = mustStartPolicy(t, options)
		wantErrorText(t, e.State().Err, "was killed while it loaded this set", fatal)
		if says := engineSays(t, e); says != "good" || !e.State().Ready {
			t.Errorf("says %q in state %+v", says, e.State())
		}
		e.Close()
	}
	if err := os.Remove(filepath.Join(options.StateDir, fatal)); err != nil {
		t.Fatal(err)
	}
	if e.reload(); engineSays(t, e) != "fatal" || len(readMarkers(options.StateDir)) > 0 {
		t.Errorf("without the marker, got %+v and the markers %v", e.State(), readMarkers(options.StateDir))
	}
}
