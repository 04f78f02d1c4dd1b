//go:build integration

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/topokeeper/topokeeper/test/memlimit"
	"github.com/topokeeper/topokeeper/test/process"
)

const ordinaryJob = `apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: ml
  labels:
    kueue.x-k8s.io/queue-name: gpu
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations:
        example.com/team: research
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/train:1.2
        args: [--epochs, "10"]
        env:
        - {name: MODE, value: fast}
        resources:
          limits: {cpu: "4", memory: 8Gi}
`

// checkInCgroup runs check on a file, and returns its output, the peak of its cgroup and its CPU time.
func checkInCgroup(t *testing.T, text string, limit int64) (output string, peak int64, cpu time.Duration) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "manifests")
	must(t, os.WriteFile(file, []byte(text), 0o600))
	check := process.Command(binary, "", "check", file)
	cgroup := memlimit.Confine(t, check, limit)
	out, err := check.CombinedOutput()
	if check.ProcessState == nil || !check.ProcessState.Exited() {
		t.Fatalf("check did not finish within %d MiB: %v", limit>>20, err)
	}
	return string(out), cgroup.Peak(), check.ProcessState.UserTime() + check.ProcessState.SystemTime()
}

func TestCheckMemory(t *testing.T) {
	_, baseline, _ := checkInCgroup(t, ordinaryJob, 256<<20)
	jobJSON, err := yaml.YAMLToJSON([]byte(ordinaryJob))
	must(t, err)
	const size = 10_000_000
	for name, form := range map[string]struct{ head, job, tail string }{
		"YAML documents": {job: ordinaryJob + "---\n"},
		"a YAML List":    {"apiVersion: v1\nitems:\n", "- " + strings.ReplaceAll(strings.TrimSpace(ordinaryJob), "\n", "\n  ") + "\n", "kind: List\n"},
		"a JSON List":    {`{"apiVersion":"v1","kind":"List","items":[`, string(jobJSON) + ",", "null]}"},
	} {
		t.Run(name, func(t *testing.T) {
			measure := func(size int) (over int64) {
				n := size / len(form.job)
				out, peak, cpu := checkInCgroup(t, form.head+strings.Repeat(form.job, n)+form.tail, 1<<30)
				if want := fmt.Sprintf("Objects: %d. Denials: 0. Warnings: 0.\n", n); out != want {
					t.Fatalf("got %.300q, want %q", out, want)
				}
				t.Logf("%d MB: %d MiB over the baseline of %d, %.1f times the size; %.1f s of CPU", size/1e6, (peak-baseline)>>20, baseline>>20, float64(peak-baseline)/float64(size), cpu.Seconds())
				return peak
			}
			small, large := measure(size/10), measure(size)
			if large-baseline >= 30*size || large > 10*small {
				t.Error("the peak should be under 30 times the size, and ten times the input should take at most ten times the memory")
			}
		})
	}
}

func TestCheckRefusesDenseInput(t *testing.T) {
	for items, want := range map[string]string{
		strings.Repeat("1,", 1_000_000):      "the limit for its size is 600000",
		strings.Repeat("1,", 590_000):        "limit of 400000 values",
		strings.Repeat("{a: 1},", 1_000_000): "the limit for its size is",
		strings.Repeat("{a: 1},", 110_000):   "limit of 100000 objects",
	} {
		out, peak, _ := checkInCgroup(t, "apiVersion: v1\nkind: Pod\nx: ["+items+"1]\n", 256<<20)
		if t.Logf("%d kB: peak %d MiB", len(items)/1000, peak>>20); !strings.Contains(out, want) {
			t.Errorf("got %q, want %q", out, want)
		}
	}
}
