package policies

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/topokeeper/topokeeper/internal/atomicfile"
	"github.com/topokeeper/topokeeper/policies/internal/ruleset"
)

// policyTree is the text of files by path. config.yaml is the config, and the rest are policy.
type policyTree map[string]string

func (files policyTree) write(t testing.TB, dir string) {
	t.Helper()
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		// A watching engine must never read the file between its creation and its content.
		if err := atomicfile.Write(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// options has a timeout that no healthy rule reaches on a busy machine.
func (files policyTree) options(t testing.TB) Options {
	t.Helper()
	dir := t.TempDir()
	policyTree{"config.yaml": ""}.write(t, dir)
	files.write(t, dir)
	return Options{PolicyDir: dir, ConfigFile: filepath.Join(dir, "config.yaml"), Namespace: "topokeeper", Timeout: time.Minute}
}

func mustLoadPolicy(t testing.TB, options Options) *Engine {
	t.Helper()
	e, err := Load(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func regoRule(name, body string) string {
	return "package topokeeper.rules." + name + "\n\n" + body + "\n"
}

// alignedInput is a pinned container with a GPU, of which no built-in rule complains.
func alignedInput() *Input {
	return &Input{
		At: AtNode,
		Node: &Node{
			Name:   "worker",
			Labels: map[string]string{"kubernetes.io/hostname": "worker", "example.com/rack": "r1"},
			Zones: []Zone{
				{Name: "node-0", CPUCount: 4, AllocatableCPUs: 3, Distances: map[string]int{"node-0": 10, "node-1": 21}},
				{Name: "node-1", KernelID: 1, CPUCount: 4, AllocatableCPUs: 4, Distances: map[string]int{"node-0": 21, "node-1": 10}},
			},
		},
		Pod: &Pod{
			Namespace: "team-a", Name: "trainer", UID: "1", QOS: "Guaranteed",
			Labels:      map[string]string{"app": "trainer"},
			Annotations: map[string]string{"kubernetes.io/config.source": "api"},
		},
		Container: &Container{
			Name: "main", CPUs: []int{4, 5}, AssignedCPUs: []int{4, 5}, Exclusive: new(true),
			CPUZones: []string{"node-1"}, MemoryZones: []string{"node-1"},
			Devices: []Device{{Resource: "nvidia.com/gpu", ID: "GPU-1", Zone: "node-1", Zones: []string{"node-1"}}},
		},
	}
}

func wantVerdict(t *testing.T, want Result, got Decision) {
	t.Helper()
	if diff := cmp.Diff(want, got.Result, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("result (-want +got):\n%s", diff)
	}
}

func wantErrorText(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// awaitPolicy waits far longer than anything takes: how fast it is belongs in benchmarks.
func awaitPolicy(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(25 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

func TestBuiltinsCompile(t *testing.T) {
	e := mustLoadPolicy(t, Options{})
	for _, rule := range e.Rules() {
		if rule.Title == "" || rule.Description == "" || rule.Source != ruleset.BuiltinSource {
			t.Errorf("rule %+v needs a title and a description in its METADATA", rule)
		}
	}
	wantVerdict(t, Result{Action: Allow}, e.Decide(t.Context(), alignedInput()))
}

func TestRegoSuites(t *testing.T) {
	dirs, err := filepath.Glob("examples/*")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	// Each example works alone, and all work together. The empty name stands for the built-in rules.
	for _, dir := range append(dirs, "examples", "") {
		t.Run(dir, func(t *testing.T) {
			report, err := mustLoadPolicy(t, Options{PolicyDir: dir}).Test(t.Context(), "")
			if err != nil {
				t.Fatal(err)
			}
			for _, test := range report.Tests {
				if test.Outcome != "pass" {
					t.Errorf("%+v", test)
				}
			}
			for _, file := range report.Files {
				if file.Coverage < 80 {
					t.Errorf("%s: no test reaches lines %v", file.File, file.Missed)
				}
			}
			if len(report.Tests) == 0 {
				t.Error("no tests")
			}
		})
	}
}

// The time of most container starts and of every audit rests on this.
func TestWellPlacedContainerConcernsNoBuiltinRule(t *testing.T) {
	e := mustLoadPolicy(t, Options{})
	in := alignedInput()
	in.Container.Devices, in.Container.EntitledCPUs = []Device{}, len(in.Container.CPUs)
	in.Container.PinnedMemory = map[string]map[string]string{in.Container.MemoryZones[0]: {"memory": "1Gi"}}
	for _, in.At = range []Point{AtNode, AtAudit} {
		_, converted, err := e.prepare(in)
		if err != nil {
			t.Fatal(err)
		}
		for _, rule := range e.set().At[in.At] {
			if rule.Concerns(converted.Value) {
				t.Errorf("%s is evaluated at %s; begin it with a comparison that package needs understands", rule.ID, in.At)
			}
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		mustLoadPolicy(b, Options{})
	}
}

func BenchmarkDecide(b *testing.B) {
	builtin := mustLoadPolicy(b, Options{Timeout: DefaultTimeout})
	own := mustLoadPolicy(b, Options{Timeout: DefaultTimeout, PolicyDir: "examples/gpu-near-nic"})
	for name, change := range map[string]func(*Input){
		"pinned":   func(*Input) {},
		"own rule": func(*Input) {},
		"shared": func(in *Input) {
			in.Container = &Container{Name: "main", Exclusive: new(false), Devices: []Device{}, CPUZones: []string{"node-0", "node-1"}, MemoryZones: []string{"node-0", "node-1"}}
			for cpu := range 512 {
				in.Container.CPUs = append(in.Container.CPUs, cpu)
			}
		},
		"tas": func(in *Input) {
			in.Pod.Annotations["kueue.x-k8s.io/podset-required-topology"] = "example.com/rack"
			in.Pod.Annotations["kueue.x-k8s.io/workload"] = "job-trainer"
			in.Pod.NodeSelector = map[string]string{"kubernetes.io/hostname": "worker"}
		},
	} {
		b.Run(name, func(b *testing.B) {
			e, in := builtin, alignedInput()
			if change(in); name == "own rule" {
				e = own
			}
			b.ReportAllocs()
			var took []time.Duration
			for b.Loop() {
				start := time.Now()
				e.Decide(b.Context(), in)
				took = append(took, time.Since(start))
			}
			slices.Sort(took)
			b.ReportMetric(float64(took[len(took)/2].Microseconds()), "median-µs")
		})
	}
}
